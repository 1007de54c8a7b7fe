# Every target sets up what it needs in $(VENV), and test-lowest also in $(LOWEST).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# .ci/run puts programs from conda-forge in build/tools.
PYTEST := PATH="$$PATH:$(abspath build/tools/bin)" $(BIN)/python -m pytest --numprocesses 2
MAIN_TESTS := --dist loadfile \
	-m 'not cuda and not gpu and not rebuilt and not deploy and not notebook and not faults'
LOWEST := build/lowest
# For the GPU targets: the extra to install, or a Python that already has CuPy and dscan.
CUDA ?= cu13
GPU_SETUP := $(if $(GPU_PYTHON),,$(VENV)/.$(CUDA))
GPU_PYTHON ?= $(BIN)/python
NATIVE := $(shell find dscan -name '*.cpp' -o -name '*.h')
FORMATTED := $(shell find dscan tests benchmarks -name '*.cpp' -o -name '*.h' -o -name '*.cu*')

.PHONY: demo test bench notebooks lint format install clean bench-gpu
.PHONY: test-lowest test-faults test-builds test-notebooks test-deploy
.PHONY: test-cuda test-gpu test-gpu-cluster

demo: install
	$(BIN)/dscan demo

test: install $(VENV)/.dev
	$(PYTEST) $(MAIN_TESTS) $(ARGS)

# The same tests, with each requirement at the lowest version that pyproject.toml allows.
test-lowest: install $(LOWEST)/.test
	$(LOWEST)/bin/python .ci/lowest.py check
	$(subst $(BIN)/python,$(LOWEST)/bin/python,$(PYTEST)) $(MAIN_TESTS) $(ARGS)

# Kills, damage, rival writers and workers that come and go, on real processes and an S3 server.
test-faults: install $(VENV)/.dev
	$(PYTEST) -m 'faults and not cuda and not gpu and not deploy' $(ARGS)

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

notebooks: install $(VENV)/.notebooks
	$(BIN)/jupyter lab --ip 127.0.0.1 --notebook-dir . --LabApp.default_url /lab/tree/notebooks

# The notebooks, one at a time since each uses every core; and the report in Chromium.
test-notebooks: install $(VENV)/.dev $(VENV)/.notebooks
	$(BIN)/python -m pytest -m notebook tests/notebooks $(ARGS)

# The CPU kernels under sanitizers, and those of other processors under emulation.
test-builds: install $(VENV)/.dev
	$(PYTEST) -m rebuilt $(ARGS)

# deploy/, the packages and the manual. Of the Dask operator, only the CRDs are needed.
test-deploy: install $(VENV)/.dev
	$(PIP) build cibuildwheel
	$(PIP) --no-deps --upgrade --target build/operator dask-kubernetes
	$(PYTEST) --dist loadfile -m 'deploy and not cuda' $(ARGS)

# The CUDA path, as far as it can be checked without a GPU. It downloads 1 GB.
test-cuda: install $(VENV)/.dev
	$(PIP) cupy-cuda13x 'dask-cuda[cu13]' nvidia-cuda-nvrtc nvidia-cuda-nvdisasm
	$(PYTEST) -m cuda $(ARGS)

test-gpu: $(GPU_SETUP)
	DSCAN_TEST_GPU=1 $(GPU_PYTHON) -m pytest -m gpu tests/kernels/test_suite.py \
		tests/kernels/test_bounds.py tests/kernels/test_interaction_screens.py \
		tests/kernels/test_trait_screens.py $(ARGS)

bench-gpu: $(GPU_SETUP)
	$(GPU_PYTHON) -m benchmarks.gpu $(ARGS)

test-gpu-cluster: $(GPU_SETUP)
	DSCAN_TEST_GPU=1 $(GPU_PYTHON) -m pytest -m gpu tests/cluster/test_gpus.py $(ARGS)

lint: install $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(FORMATTED)
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .
	$(BIN)/clang-format -i $(FORMATTED)

# An editable install leaves the sources without the bytecode that a wheel's would have.
install: $(VENV)/.built
	@$(BIN)/python -m compileall -q dscan

clean:
	rm -rf $(VENV) build

$(VENV)/.tools: constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "dscan needs Python 3.11 or newer: make PYTHON=/path/to/python3.11"; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(PIP) scikit-build-core nanobind cmake ninja
	@touch $@

$(VENV)/.built: $(VENV)/.tools pyproject.toml CMakeLists.txt dscan/version.py $(NATIVE)
	PATH="$(abspath $(BIN)):$$PATH" $(PIP) --no-build-isolation --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.tools pyproject.toml | $(VENV)/.built
	PATH="$(abspath $(BIN)):$$PATH" $(PIP) --no-build-isolation --editable '.[dev]'
	@touch $@

$(VENV)/.notebooks: $(VENV)/.tools pyproject.toml | $(VENV)/.built
	PATH="$(abspath $(BIN)):$$PATH" $(PIP) --no-build-isolation --editable '.[notebooks,dashboard]'
	@touch $@

# The editable wheel is made by the tools of $(VENV), so that the native core is not compiled again.
$(LOWEST)/.test: $(VENV)/.built .ci/lowest.py
	$(BIN)/python -m venv --clear $(LOWEST)
	$(BIN)/python .ci/lowest.py pins > $(LOWEST)/pins.txt
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -c \
		'from scikit_build_core.build import build_editable; build_editable("$(LOWEST)")'
	$(LOWEST)/bin/python -m pip install --quiet --disable-pip-version-check \
		--constraint $(LOWEST)/pins.txt "$$(echo $(LOWEST)/*.whl)[test]"
	@touch $@

# The pins of NVIDIA's packages are those of CUDA 13.
$(VENV)/.$(CUDA): $(VENV)/.built $(VENV)/.dev
	grep -Ev '$(if $(filter cu13,$(CUDA)),^$$,^(cuda|nvidia)-)' constraints.txt > $(VENV)/cuda-pins.txt
	PATH="$(abspath $(BIN)):$$PATH" $(subst constraints.txt,$(VENV)/cuda-pins.txt,$(PIP)) \
		--no-build-isolation --editable '.[$(CUDA)]'
	@touch $@
