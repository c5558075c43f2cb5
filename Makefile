PYTHON ?= python3
JOBS ?= 2

# Inside the conda environment of environment.yml, use it; otherwise make .venv.
ifeq ($(notdir $(CONDA_DEFAULT_ENV)),reelib)
BIN := $(CONDA_PREFIX)/bin
else
BIN := .venv/bin
READY := .venv/ready
endif
export PATH := $(abspath $(BIN)):$(PATH)

# make and pytest already run a process on each core, so more threads would only spin.
book test: export OPENBLAS_NUM_THREADS := 1
book test: export TF_NUM_INTEROP_THREADS := 1
# glibc hands each photo-sized array back to the system, which doubles the time to render one.
book test: export MALLOC_MMAP_THRESHOLD_ := 33554432
book test: export MALLOC_TRIM_THRESHOLD_ := 268435456

NOTEBOOKS := $(wildcard book/*.py $(patsubst %,book/%/*.py,cascade photos control jobs reference))
RUNS := $(NOTEBOOKS:book/%.py=_build/run/%.ipynb)

.PHONY: book pages test lint check-pages lab bench validate clean
.SECONDARY:
.DELETE_ON_ERROR:

# Every page is rendered afresh, since Sphinx does not repeat the warnings of a page it has cached.
book: $(READY)
	@$(BIN)/python tools/notebook.py sync $(NOTEBOOKS)
	@$(MAKE) --no-print-directory --jobs $(JOBS) pages
	@echo "Rendering"
	@$(BIN)/jupyter-book build . --all --warningiserror --keep-going --quiet > /dev/null
	@echo "The book is at _build/html/index.html"

test: lint
	TQDM_DISABLE=1 $(BIN)/pytest --numprocesses $(JOBS) --dist worksteal

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

check-pages: book
	$(BIN)/pytest -m pages tests/test_pages.py

lab: $(READY)
	@$(BIN)/python tools/notebook.py sync $(NOTEBOOKS)
	@$(BIN)/jupytext --quiet --sync $(NOTEBOOKS)
	$(BIN)/jupyter lab book

bench: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e '.[bench]'
	TQDM_DISABLE=1 $(BIN)/python -m tools.bench

validate: $(READY)
	$(if $(DATA),,$(error Name the folder of outside data, as in: make validate DATA=path))
	TQDM_DISABLE=1 $(BIN)/python -m tools.validate "$(DATA)" $(AREAS)
	@$(MAKE) --no-print-directory book/intro.ipynb
	@$(BIN)/python tools/notebook.py figure book/intro.ipynb data/main-result.png

clean:
	rm -rf _build

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet -c constraints.txt uv
	.venv/bin/uv pip install --quiet --python .venv --compile-bytecode -c constraints.txt -e '.[test]'
	@touch $@

pages: $(NOTEBOOKS:.py=.ipynb)
	@:

_build/code/%.ipynb: book/%.py | $(READY)
	@$(BIN)/python tools/notebook.py code $< $@

_build/run/%.ipynb: _build/code/%.ipynb constraints.txt
	@mkdir -p $(@D) && echo "Running book/$*.py"
	@TQDM_DISABLE=1 $(BIN)/python tools/notebook.py run $< $@

book/%.ipynb: book/%.py _build/run/%.ipynb
	@$(BIN)/python tools/notebook.py merge $^ $@

# What each run depends on besides its own code: the modules that it imported, and its data.
-include $(RUNS:.ipynb=.d)
$(filter _build/run/cascade/% _build/run/photos/%,$(RUNS)): $(wildcard data/published/*)
_build/run/reference/claims.ipynb: $(filter _build/run/cascade/% _build/run/photos/%,$(RUNS))
_build/run/reference/speed.ipynb: data/speed.csv
_build/run/reference/outside.ipynb _build/run/intro.ipynb: $(wildcard data/outside/*)
