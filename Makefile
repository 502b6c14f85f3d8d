PYTHON ?= python3
VENV ?= .venv
JUDGE ?= local
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
SOURCES := setup.py constraints.txt

.PHONY: demo setup test lint kernels check-wheel bench bench-judges check-local-judge check-real-server

# Computed metrics and the local judge on a small example. JUDGE=none skips the model.
ifeq ($(JUDGE),none)
demo: $(VENV)/.base
	$(BIN)/steelyard run examples/support/job-computed.yaml
else
demo: $(VENV)/.local
	$(BIN)/steelyard run examples/support/job.yaml
endif

# Every extra, and the tools for tests.
setup: $(VENV)/.dev

test: setup
	$(BIN)/python -m compileall -q steelyard
	$(BIN)/pytest -q -n auto --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# After a change in steelyard/metrics/text/kernels.
kernels: setup
	$(BIN)/python -m steelyard.metrics.text.build

bench: setup
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-judges: setup
	$(BIN)/python -m benchmarks.judges $(ARGS)

# These two download a model.
check-local-judge: setup
	$(BIN)/python -m benchmarks.local_judge $(ARGS)

check-real-server: setup
	$(BIN)/python -m benchmarks.real_server $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: $(SOURCES) | $(BIN)/python
	$(INSTALL) -e .
	touch $@

$(VENV)/.local: $(SOURCES) | $(BIN)/python
	$(INSTALL) -e ".[local]"
	touch $@

$(VENV)/.dev: $(SOURCES) requirements-dev.txt | $(BIN)/python
	$(INSTALL) -e ".[azure,dask,gcp,local,s3,serve]" -r requirements-dev.txt
	touch $@ $(VENV)/.base $(VENV)/.local
