PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= $(shell for name in python$(PYTHON_VERSION) python3 python; do \
	$$name -V 2>/dev/null | grep -qF 'Python $(PYTHON_VERSION).' && echo $$name && break; done)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint benchmark

demo: $(VENV)/.installed-base
	$(BIN)/ppl-hdp demo

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.installed-benchmark
	@test -n "$(CORPUS)" || { echo "usage: make benchmark CORPUS=path/to/corpus"; exit 2; }
	$(BIN)/python -m benchmarks "$(CORPUS)"

$(VENV)/.python-$(PYTHON_VERSION):
	@test -n "$(PYTHON)" || { echo "ppl_hdp needs Python $(PYTHON_VERSION): install it, or run make PYTHON=/path/to/python$(PYTHON_VERSION)"; exit 2; }
	$(PYTHON) -m venv --clear $(VENV)
	touch $@

$(VENV)/.installed-%: pyproject.toml $(VENV)/.python-$(PYTHON_VERSION)
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
