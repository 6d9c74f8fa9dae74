# Each target sets up what it needs, from Python 3.11+ alone. ARGS goes to the command it runs.

NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$p -c '$(NEW_ENOUGH)' 2>/dev/null && echo $$p && break; done)
VENV ?= .venv
# Test processes. Tests spend much of their time waiting for servers, so three suit two cores.
JOBS ?= 3
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check

.PHONY: help dev test lint bench faults lock lowest

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.*## /\1:/p' Makefile | awk -F: '{printf "make %-7s %s\n", $$1, $$2}'

dev: $(VENV)/.dev ## Run Kafka, Redis, a worker and a simulated class until Ctrl-C
	$(BIN)/recallq dev $(ARGS)

test: $(VENV)/.all ## Run the tests, on real Kafka and Redis
	$(BIN)/python -m pytest -ra --numprocesses $(JOBS) $(ARGS)

lint: $(VENV)/.all ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: $(VENV)/.all ## Measure speed and memory
	$(BIN)/python -m tests.benchmarks $(ARGS)

faults: $(VENV)/.all ## Run the long form of the fault suite
	$(BIN)/python -m tests.faults.soak $(ARGS)

lock: $(BIN)/uv ## Pin the dependencies in requirements.lock (ARGS=--upgrade for the newest)
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --all-extras \
		--group test --group lint --custom-compile-command 'make lock' -o requirements.lock $(ARGS)

lowest: $(BIN)/uv ## Run the tests on the lowest versions that pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)/lowest
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --resolution lowest-direct \
		--python $(BIN)/python -o $(VENV)/lowest/pins.txt
	$(BIN)/uv pip install --python $(VENV)/lowest -r $(VENV)/lowest/pins.txt --group test --editable .
	$(VENV)/lowest/bin/python -m pytest -ra --numprocesses $(JOBS) $(ARGS)

$(BIN)/pip:
	$(or $(PYTHON),$(error recallq needs Python 3.11 or later on PATH)) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/pip
	$(INSTALL) uv

$(VENV)/.dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --constraint requirements.lock --editable '.[dev]'
	@touch $@

$(VENV)/.all: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --requirement requirements.lock --editable .
	@touch $(VENV)/.dev $@
