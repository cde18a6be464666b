PYTHON ?= python3
OLDEST_PYTHON ?= python3.10
MODELS ?= build/demo/classifier.onnx --input "image[1..8,32,32,3]"
FLAGS ?= --fp16
BIN := .venv/bin
GPU_BIN := build/gpu/bin
SHORT_PASS := tests/graph tests/measure tests/cli tests/front/snapshot tests/front/interface/test_detector.py \
	tests/front/interface/test_flags_together.py tests/quantize tests/middle/layout/test_choice.py \
	tests/verify/test_verdict.py tests/back/tensorrt/test_building.py tests/back/tensorrt/test_editions.py
export ORT_DISABLE_TELEMETRY = 1

.PHONY: demo test lint api oldest gpu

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

# Our use of TensorRT's API, against the bindings of the data-centre releases.
api: .venv/installed
	$(BIN)/python -m tools.check_tensorrt_api

# A short pass on what JetPack 6 has.
oldest:
	$(OLDEST_PYTHON) -m venv build/oldest
	build/oldest/bin/pip install --quiet --editable ".[all]" "numpy==1.26.*" hypothesis pytest pytest-xdist
	build/oldest/bin/pytest -n auto -q $(SHORT_PASS)

# With an NVIDIA GPU: outputs and latency against the parser's engines. Give your own with MODELS and FLAGS.
# It has its own environment, with the edition of TensorRT that fits the card. A Jetson's is among the system's packages.
gpu:
	$(PYTHON) -m venv --system-site-packages build/gpu
	$(GPU_BIN)/pip install --quiet --editable ".[verify,pictures]" cuda-bindings hypothesis pytest
	edition=$$($(GPU_BIN)/python -m tools.edition_for_gpu) && $(GPU_BIN)/pip install --quiet --editable ".[$$edition]"
	$(GPU_BIN)/python examples/channels_last_model.py build/demo/classifier.onnx
	$(GPU_BIN)/python -m pytest -q -m gpu
	$(GPU_BIN)/python tools/compare_with_parser.py $(MODELS) $(FLAGS)

.venv/installed: pyproject.toml setup.py requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
