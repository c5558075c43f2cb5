PYTHON ?= python$(shell cat .python-version)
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
book test studies: export OPENBLAS_NUM_THREADS := 1
book test studies: export TF_NUM_INTEROP_THREADS := 1
# glibc hands each photo-sized array back to the system, which doubles the time to render one.
book test: export MALLOC_MMAP_THRESHOLD_ := 33554432
book test: export MALLOC_TRIM_THRESHOLD_ := 268435456

book look test studies bench validate: export TQDM_DISABLE := 1

.PHONY: book look lab keep test pytest lint check-pages studies bench validate clean

book: $(READY)
	@$(BIN)/python -m tools.book build --workers $(JOBS)

look: $(READY)
	$(if $(PAGE),,$(error Name a page or a report, as in: make look PAGE=cascade/process))
	@$(BIN)/python -m tools.book look $(PAGE)

lab: $(READY)
	@$(BIN)/python -m tools.book copy
	$(BIN)/jupyter lab lab

keep: $(READY)
	$(if $(PAGE),,$(error Name a notebook, as in: make keep PAGE=cascade/process))
	@$(BIN)/python -m tools.book keep $(PAGE)

# mypy uses one core, so the tests start beside it.
test: $(READY)
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: $(READY)
	$(BIN)/pytest --numprocesses $(JOBS) --dist worksteal

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

check-pages: book
	$(BIN)/pytest -m pages --numprocesses $(JOBS)

studies: $(READY)
	$(BIN)/python -m studies $(STUDIES) $(if $(SCHEDULER),--scheduler $(SCHEDULER))

bench: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e '.[bench]'
	$(BIN)/python -m tools.bench

validate: $(READY)
	$(if $(DATA),,$(error Name the folder of outside data, as in: make validate DATA=path))
	$(BIN)/python -m tools.validate "$(DATA)" $(AREAS)
	@$(BIN)/python -m tools.book figure

clean:
	rm -rf _build

.venv/ready: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	.venv/bin/python -m pip install --quiet -c constraints.txt uv
	.venv/bin/uv pip install --quiet --python .venv --compile-bytecode -c constraints.txt -e '.[test]'
	@touch $@
