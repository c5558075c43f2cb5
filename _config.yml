title: Rare-Earth Solvent Extraction
author: The reelib authors
copyright: "2027"
only_build_toc_files: true

# tools/book runs the notebooks through papermill; jupyter-book only renders them.
execute:
  execute_notebooks: "off"

bibtex_bibfiles: [book/references.bib]

parse:
  myst_enable_extensions: [colon_fence, dollarmath, deflist]

html:
  home_page_in_navbar: true

sphinx:
  recursive_update: true
  local_extensions:
    book_extension: .  # tools/book/sphinx_extension.py
  config:
    # In full, to leave out sphinx_thebe: it declares its script twice, an error on every page.
    extensions:
      - book_extension
      - jupyter_book
      - myst_nb
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx-mathjax-offline
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
    default_role: code
    myst_heading_anchors: 3
    html_static_path: [book/_static]
    html_css_files: [tables.css, book.css]
    html_js_files: [equations.js]
    html_context: {default_mode: auto}
    html_theme_options: {navbar_persistent: []}  # or there is a second search box
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    nb_render_markdown_format: myst
    autodoc_member_order: bysource
    autodoc_typehints: none
    autodoc_preserve_defaults: true
    napoleon_custom_sections: [[Attributes, params_style]]  # so that several may share a line
    strip_signature_backslash: true  # or napoleon leaves the _ of suspects_ to be read as a link
    toc_object_entries_show_parents: hide
    napoleon_use_param: false  # or parameters that share a description each repeat it
