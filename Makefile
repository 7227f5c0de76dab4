PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
# The version that the tests are checked with.
TORCH ?= torch==2.16.0
# uv compiles nothing as it installs, and the tests start Python hundreds of times.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := pytest -n 2 --dist worksteal
OLDEST_TESTS := tests/video tests/jobs/test_track_command.py tests/tracking/test_input.py tests/tracking/test_smoothing.py

.PHONY: demo webcam test test-oldest benchmark weights open-weights

demo: .venv/.runtime
	$(BIN)/python samples/demo.py $(if $(VIDEO),"$$VIDEO")

webcam: .venv/.runtime
	$(BIN)/python samples/webcam.py $(if $(VIDEO),"$$VIDEO")

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/$(PYTEST)

# The runtime's tests, with the lowest version of each dependency that pyproject.toml admits.
test-oldest: .venv/.test
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip install --quiet --python .venv-oldest --resolution lowest-direct --editable . "pytest>=8" "pytest-xdist>=3.5" "psutil>=6"
	.venv-oldest/bin/$(PYTEST) $(OLDEST_TESTS)

benchmark: .venv/.test
	$(BIN)/python benchmarks/run.py

weights open-weights: .venv/.test
	$(MAKE) -f train/Makefile MMDN_RT=$(BIN)/mmdn-rt DATA="$$MMDN_RT_DATA" $(if $(filter weights,$@),all,open)

.venv/.runtime: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.test: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) uv
	$(BIN)/uv pip install --quiet --python .venv "$(TORCH)" --editable ".[test]"
	touch $@
