PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
# The version that the tests are checked with.
TORCH ?= torch==2.13.0

.PHONY: demo webcam test benchmark weights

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

# Remakes the shipped files. Later stages read earlier ones from runs/, and the teacher uses the new detector.
TRAIN = $(BIN)/mmdn-rt train --data "$$MMDN_RT_DATA"
EXPORT = $(BIN)/mmdn-rt export --no-engine
SHIP = $(EXPORT) --compact --out runs/weights
weights: .venv/.test
	$(TRAIN) train/shipped/detector_1 --out runs/detector
	$(TRAIN) train/shipped/detector --out runs/shipped/detector
	$(SHIP) runs/shipped/detector/detector.safetensors
	cp runs/weights/detector.onnx runs/weights/detector.int8.onnx runs/weights/detector.safetensors mmdn_rt/weights
	$(TRAIN) train/fast --out runs/fast
	$(TRAIN) train/accurate --out runs/accurate
	$(EXPORT) runs/accurate/accurate.safetensors --out runs/accurate
	for name in fast accurate; do \
		$(TRAIN) train/shipped/$${name}_2 --out runs/$${name}_2 && \
		$(TRAIN) train/shipped/$$name --out runs/shipped/$$name && $(SHIP) runs/shipped/$$name/$$name.safetensors && \
		cp runs/weights/$$name.onnx runs/weights/$$name.int8.onnx runs/weights/$$name.safetensors mmdn_rt/weights || exit 1; \
	done

.venv/.runtime: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.test: .venv/.runtime
	$(PIP) "$(TORCH)" --editable ".[test]"
	touch $@
