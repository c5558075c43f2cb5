// MathJax 3 cannot break a line, so an equation that is wider than the text is made smaller.
window.fitEquations = () => {
  for (const block of document.querySelectorAll(".math")) {
    const formula = block.querySelector("mjx-math");
    if (!formula) continue;
    block.style.fontSize = "";
    const room = block.closest("p, .equations, dd, li, section").clientWidth - 4;
    const scale = Math.min(1, room / formula.getBoundingClientRect().width);
    block.dataset.scale = scale;
    if (scale < 1) block.style.fontSize = `${100 * scale}%`;
  }
};
window.addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  fitEquations();
});
window.addEventListener("resize", fitEquations);
