PYTHON ?= python3
# In a conda environment made from environment.yml, pass BIN=$CONDA_PREFIX/bin READY=
BIN ?= .venv/bin
READY ?= .venv/ready
export PATH := $(abspath $(BIN)):$(PATH)
export TQDM_DISABLE := 1

NOTEBOOKS := $(wildcard $(addsuffix /*.py,$(addprefix book/,cascade photos control jobs reference)))
PAGES := $(NOTEBOOKS:.py=.ipynb)

.PHONY: book test lint lab bench validate clean
.SECONDARY:
.DELETE_ON_ERROR:

book: $(PAGES)
	$(BIN)/jupyter-book build . --warningiserror --keep-going --quiet
	@echo "The book is at _build/html/index.html"

test: lint
	$(BIN)/pytest -n 2

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint constraints.txt uv
	.venv/bin/uv pip install --quiet --python .venv --compile-bytecode -c constraints.txt -e '.[test]'
	touch $@

_build/code/%.ipynb: book/%.py | $(READY)
	@$(BIN)/python tools/notebook.py code $< $@

_build/run/%.ipynb: _build/code/%.ipynb
	@mkdir -p $(@D) && echo "Running book/$*.py"
	@$(BIN)/papermill --log-level WARNING --no-progress-bar --no-request-save-on-cell-execute --cwd book/$(*D) $< $@

book/%.ipynb: book/%.py _build/run/%.ipynb
	@$(BIN)/python tools/notebook.py merge $^ $@
