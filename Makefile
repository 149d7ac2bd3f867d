PYTHON ?= python3
BIN := .venv/bin

# On Arm Linux, later releases of torch bring gigabytes of CUDA libraries.
PINS := $(if $(filter aarch64,$(shell uname -m)),$(if $(shell command -v nvidia-smi),,torch==2.9.1 torchvision==0.24.1))

.PHONY: demo faces test test-gpu lint

demo: .venv/installed
	$(BIN)/thermalgen demo

faces: .venv/installed
	$(BIN)/tfake demo

# `make test ALL=1` also runs the slow tests.
test: .venv/installed-dev
	$(BIN)/pytest $(if $(ALL),,-m "not slow")

test-gpu: .venv/installed-dev
	THERMALGEN_TEST_GPU=1 $(BIN)/pytest tests/gpu

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PINS) -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PINS) -e ".[dev]"
	touch .venv/installed $@
