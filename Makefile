PYTHON ?= python3
BIN := .venv/bin
export ORT_DISABLE_TELEMETRY = 1

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/python examples/channels_last_model.py build/demo/classifier.onnx
	$(BIN)/mo build/demo/classifier.onnx -o build/demo/classifier.opt.onnx --layout "nhwc->nchw"
	$(BIN)/mo build/demo/classifier.onnx -o build/demo/classifier.engine --input "image[1..8,32,32,3]"

test: .venv/installed
	$(BIN)/pytest -n auto -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml setup.py requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
