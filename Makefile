PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 8

# Some kernel tests run again for each narrower vector unit that this machine can run code for.
NARROWER := $$($(BIN)/python -m tests.narrower_cpus)
BY_WIDTH ?= tests/arithmetic tests/schedule tests/lazy/test_ufuncs.py tests/test_soak.py \
	tests/hls4ml/test_fixed.py

.PHONY: demo test lint bench soak oldest gpu

demo: .venv/demo.installed
	$(BIN)/python examples/photo.py build/demo.png

test: .venv/test.installed .venv/pocl.ready
	$(PYTEST)
	cpus=$(NARROWER) && for cpu in $$cpus; do \
		echo "POOLSMITH_CPU=$$cpu"; POOLSMITH_CPU=$$cpu $(PYTEST) -m kernels $(BY_WIDTH) || exit 1; \
	done

lint: .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench.installed .venv/pocl.ready .venv/openvino.installed
	$(BIN)/python -m benchmarks $(or $(ARGS),--chart docs/speed.svg)

# 21,000 random problems on the widest vectors, and the abuse tests at full size.
soak: .venv/test.installed .venv/pocl.ready
	SOAK_COUNT=$${SOAK_COUNT:-21000} $(PYTEST) tests/test_soak.py tests/runtime/test_abuse.py tests/runtime/test_interrupts.py

# The tests again, with the lower bound of every dependency, in an environment of its own.
oldest: .venv/oldest/ready
	.venv/oldest/bin/python -m pytest -q -n auto --maxprocesses 8 $(ARGS)

# On a machine that has an NVIDIA GPU.
gpu: .venv/gpu.installed
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch sees no GPU'"
	$(PYTEST) tests/devices -k "TorchCuda or CupyCuda or test_gpu"
	$(BIN)/python -m benchmarks.cuda $(ARGS)

.venv/pip.ready:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

# Without its dependencies, which would bring in usage telemetry.
.venv/openvino.installed: .venv/pip.ready
	$(BIN)/python -m pip install --quiet --no-deps openvino
	touch $@

# The wheel's PoCL cannot compile for processors newer than itself, so conda-forge's then replaces it.
.venv/pocl.ready: .venv/pip.ready
	$(BIN)/python -m pip install --quiet "pyopencl[pocl]"
	$(BIN)/python -m tests.devices.probe || ! command -v micromamba || { \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/pocl" -c conda-forge pocl-cpu && \
		cp .venv/pocl/etc/OpenCL/vendors/pocl.icd .venv/lib/*/site-packages/pyopencl/.libs/; }
	touch $@

.venv/oldest/ready: pyproject.toml tests/lower_bounds.py .venv/pocl.ready
	$(PYTHON) -m venv $(@D)
	$(BIN)/python -m pip --python $(@D) install --quiet --editable . --group test-tools \
		$$($(BIN)/python -m tests.lower_bounds) pocl-binary-distribution
	! test -d .venv/pocl || cp .venv/pocl/etc/OpenCL/vendors/pocl.icd $(@D)/lib/*/site-packages/pyopencl/.libs/
	touch $@

.venv/%.installed: pyproject.toml .venv/pip.ready
	$(BIN)/python -m pip install --quiet --editable . --group $*
	touch $@
