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

html:
  home_page_in_navbar: true

sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - sphinx-mathjax-offline
  config:
    default_role: code
    html_static_path: [book/_static]
    bibtex_reference_style: author_year
    nb_render_markdown_format: myst
    autodoc_member_order: bysource
    autodoc_typehints: none
