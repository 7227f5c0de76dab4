PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
# The version that the tests are checked with.
TORCH ?= torch==2.13.0

.PHONY: demo webcam test benchmark

demo: .venv/.runtime
	$(BIN)/python samples/demo.py $(if $(VIDEO),"$$VIDEO")

webcam: .venv/.runtime
	$(BIN)/python samples/webcam.py $(if $(VIDEO),"$$VIDEO")

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2

benchmark: .venv/.test
	$(BIN)/python benchmarks/run.py

.venv/.runtime: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.test: .venv/.runtime
	$(PIP) "$(TORCH)" --editable ".[test]"
	touch $@
