// Write computed texts into the spans of a notebook's prose, now and whenever a cell is rendered.
function (output, texts) {
  const prefix = "Computed: ";
  const fill = (notebook) => {
    for (const span of notebook.querySelectorAll(`span[title^="${prefix}"]`)) {
      const quote = span.title.slice(prefix.length);
      const text = notebook.computed[quote] ?? notebook.computed[quote.split(":")[0]];
      if (text !== undefined && span.textContent !== text) span.textContent = text;
    }
  };
  const join = (notebook) => {
    if (!notebook.computed) {
      new MutationObserver(() => fill(notebook)).observe(notebook, { childList: true, subtree: true });
    }
    notebook.computed = { ...notebook.computed, ...texts };
    fill(notebook);
  };
  // JupyterLab may run an output's script before the output is on the page.
  const wait = (triesLeft) => {
    const notebook = output.closest(".jp-Notebook");
    if (notebook) join(notebook);
    else if (triesLeft) setTimeout(wait, 250, triesLeft - 1);
  };
  wait(2400);
}
