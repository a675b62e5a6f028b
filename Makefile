PYTHON ?= python3
TORCH := torch==2.13.0
BIN := .venv/bin
# uv takes seconds where pip takes minutes. It leaves Python to cache the bytecode that is used.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python $(TORCH) --editable
unexport PYTHONDONTWRITEBYTECODE
FRONT_END := $(shell find js/src -type f) js/package-lock.json

.PHONY: lab test test-all bench docs lint format

# torch comes through pip, whose settings may point to a CPU build. Installing the project builds
# the front end (hatch_build.py), with or without Node.js on PATH.
.venv/installed: pyproject.toml hatch_build.py $(FRONT_END)
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile $(TORCH) uv
	$(INSTALL) ".[dev]"
	mkdir -p .venv/share/jupyter/lab/settings
	cp notebooks/overrides.json .venv/share/jupyter/lab/settings/
	touch $@

lab: .venv/installed
	$(BIN)/jupyter lab notebooks/01_quickstart.ipynb $(LAB_FLAGS)

# `test` is the quick tier, for daily work; `test-all` leaves nothing out.
# One thread for each of the two test processes: more would only fight over the cores.
test: TIER := --ignore=tests/browser -m "not slow"
test test-all: .venv/installed
	cd js && npm test --silent
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 $(TIER) $(PYTEST_FLAGS)

# Everyone gets the same single thread.
bench: .venv/installed
	$(INSTALL) ".[bench]"
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.speed $(RACES)

# The site opens at docs/_build/html/index.html. Code that the tests have run is not run again.
docs: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/sphinx-build --fresh-env --fail-on-warning --quiet $(SPHINX_FLAGS) \
		--conf-dir docs --doctree-dir docs/_build/doctrees . docs/_build/html

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd js && npm run --silent lint && npm run --silent typecheck

format: .venv/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	cd js && npm run --silent format
