PYTHON ?= python3
VENV ?= .venv
JUDGE ?= local
SCRATCH ?= $(CURDIR)/.venv-checks
AIRFLOW ?= $(SCRATCH)/airflow/bin/airflow
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
SOURCES := setup.py constraints.txt

.PHONY: check-airflow check-dataflow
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

# Submits from a copy that pip installed, and runs what it staged in an empty environment.
check-dataflow: setup
	rm -rf $(SCRATCH)/launcher $(SCRATCH)/worker
	$(PYTHON) -m venv $(SCRATCH)/launcher && $(PYTHON) -m venv $(SCRATCH)/worker
	$(BIN)/python -m build --quiet --outdir $(SCRATCH)/launcher/dist .
	$(SCRATCH)/launcher/bin/pip install --quiet -c constraints.txt "$$(ls $(SCRATCH)/launcher/dist/*.whl)[gcp]"
	STEELYARD_TEST_LAUNCHER=$(SCRATCH)/launcher/bin/python STEELYARD_TEST_WORKER=$(SCRATCH)/worker/bin/python \
		$(BIN)/pytest -q tests/cloud/test_dataflow.py -k what_is_staged

# Runs the DAG template under real Airflow, which needs an environment of its own.
check-airflow: setup $(AIRFLOW)
	STEELYARD_TEST_AIRFLOW=$(AIRFLOW) $(BIN)/pytest -q tests/cloud/test_airflow.py

$(SCRATCH)/airflow/bin/airflow:
	$(PYTHON) -m venv $(SCRATCH)/airflow
	$(SCRATCH)/airflow/bin/pip install --quiet "apache-airflow==3.3.2"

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
