title: Rare-Earth Solvent Extraction
author: The reelib authors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*", "_build", "data", "reelib", "tests", "tools", "**.ipynb_checkpoints"]

# make runs the notebooks through papermill; jupyter-book only renders them.
execute:
  execute_notebooks: "off"

bibtex_bibfiles: [book/references.bib]

parse:
  myst_enable_extensions: [colon_fence, dollarmath, deflist]

sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - sphinxcontrib.katex
  config:
    html_math_renderer: katex
    html_static_path: [book/_static]
    html_css_files: [book.css]
    bibtex_reference_style: author_year
    nb_render_markdown_format: myst
    autodoc_member_order: bysource
    autodoc_typehints: none
