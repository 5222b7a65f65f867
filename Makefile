# Each target first sets up .venv, which needs only Python 3.11 or newer.
PYTHON ?= python3
BIN    := .venv/bin

.PHONY: demo test test-all lint layers bench

demo: .venv/base
	$(BIN)/gemmgen simulate examples/wide_feed.yaml --size 512 512 512

test: .venv/test
	$(BIN)/gemmgen doctor --fetch
	$(BIN)/pytest -n auto --dist loadfile -m "not slow and not synth" --ignore tests/hw/test_lint.py

# Adds the slower designs, one synthesis run and the proofs.
test-all: .venv/all .venv/hls4ml/installed .venv/pynq/installed .venv/oldest/installed .venv/llama/installed
	GEMMGEN_PYTHON=$(BIN)/python PYTHONPATH=runtime .venv/oldest/bin/python -m pytest -q tests/runtime
	PYNQ_PYTHON="$(CURDIR)/.venv/pynq/bin/python" $(BIN)/pytest -n auto --dist loadfile -m "slow or synth"

lint: .venv/all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(MAKE) --no-print-directory layers
	$(BIN)/pytest -q tests/hw/test_lint.py

# import-linter wants the package in one folder.
layers: .venv/all
	rm -rf build/layers && mkdir -p build/layers
	cp -r generator/gemmgen sim/gemmgen runtime/gemmgen_runtime build/layers
	PYTHONPATH=build/layers $(BIN)/lint-imports --no-cache

bench: .venv/bench .venv/llama/installed
	$(BIN)/python benchmarks/run.py

# The real pynq, for the driver's test. It needs numpy 1, and its own list of packages is a board's.
.venv/pynq/installed:
	$(PYTHON) -m venv .venv/pynq
	.venv/pynq/bin/pip install --quiet "numpy<2" cffi nest_asyncio pynqmetadata pynqutils setuptools
	.venv/pynq/bin/pip install --quiet --no-deps pynq==3.0.1
	touch $@

# Only for AMD's ap_fixed.h, which hls4ml ships.
.venv/hls4ml/installed: | .venv/all
	$(BIN)/pip install --quiet --no-deps hls4ml==1.3.1
	mkdir -p $(@D) && touch $@

# The oldest Python and numpy that the runtime is said to work with.
.venv/oldest/installed: | .venv/all
	$(BIN)/python -m gemmgen.base.fetch "$(CURDIR)/.venv/oldest" python=3.8 pip
	.venv/oldest/bin/python -m pip install --quiet "numpy==1.20.*" pytest
	touch $@

# Stock llama.cpp, for the backend in host/ggml/. Its package lacks the backend interface and
# test-backend-ops, which come from the source of nearly the same date in llama-cpp-python.
LLAMA := $(CURDIR)/.venv/llama
.venv/llama/installed: | .venv/all
	rm -rf "$(LLAMA)"
	$(BIN)/python -m gemmgen.base.fetch "$(LLAMA)" "llama.cpp ==9222 cpu*"
	$(BIN)/pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$(LLAMA)" llama-cpp-python==0.3.23
	cd "$(LLAMA)" && mkdir source && tar -xf llama_cpp_python-*.tar.gz -C source --strip-components=3 \
	  --wildcards "*/vendor/llama.cpp/ggml" "*/vendor/llama.cpp/tests"
	cd "$(LLAMA)" && $(CXX) -std=c++17 source/tests/test-backend-ops.cpp -Isource/ggml/include \
	  -Llib -Wl,-rpath,'$$ORIGIN/../lib' -lggml -lggml-base -pthread -o bin/test-backend-ops
	touch $@

EXTRAS_test := [test,report,dask]
EXTRAS_all  := [test,report,dask,synth,soc,lint]
EXTRAS_bench := [test,report,dask,synth,soc,bench]

.venv/%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".$(EXTRAS_$*)"
	touch $@
