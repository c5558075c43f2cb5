# Dependencies are listed in pyproject.toml and pinned in constraints.txt.
name: reelib
channels:
  - conda-forge
dependencies:
  - python=3.14
  - make
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[test]
