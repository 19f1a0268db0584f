# Any python3 installs uv into .tools. uv finds or downloads the Python that .python-version names,
# and installs the rest into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
DRIVER_CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA [A-Z ]*Version: \([0-9]*\)\..*/\1/p')
# CUDA 13 needs a compute capability of 7.5, but its drivers serve older GPUs too.
OLD_GPU := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | awk '$$1 + 0 > 0 && $$1 < 7.5')
CUDA := $(if $(filter-out 10 11,$(DRIVER_CUDA)),$(if $(OLD_GPU)$(filter 12,$(DRIVER_CUDA)),12,13))
RUN := $(UV) run --frozen $(UV_OPTIONS) $(if $(CUDA),--extra cuda$(CUDA))
PEERS := UV_PROJECT_ENVIRONMENT=.venv-peers $(RUN) --group peers

.PHONY: demo test test-all test-lowest lint docs check-package check-gpu bench

demo: $(UV)
	$(RUN) jaxvision train yolo --data synthetic --backbone tiny --epochs 2 --out runs/demo
	$(RUN) jaxvision evaluate runs/demo
	$(RUN) jaxvision predict runs/demo synthetic --out runs/demo/pictures

# In the order of the files the short ones come last, so that neither worker waits at the end.
PYTEST := pytest -n 2 --dist loadfile --no-loadscope-reorder
test: $(UV)
	$(RUN) $(PYTEST) -m "not slow"

test-all: $(UV)
	$(RUN) $(PYTEST)

# The tests, on the lowest version of each dependency that pyproject.toml allows.
test-lowest: $(UV)
	$(UV) venv --clear .venv-lowest
	$(UV) pip install --python .venv-lowest --resolution lowest-direct --editable ".[onnx]" --group dev
	PATH="$(abspath .venv-lowest/bin):$$PATH" $(PYTEST)

# make check-gpu OPTIONS="--data FOLDER". Once installed, it needs no network.
check-gpu: $(UV)
	$(PEERS) python -m benchmarks.check_gpu $(OPTIONS)

lint: docs
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

docs: $(UV)
	$(RUN) mkdocs build --strict

# Not part of the tests: it fills two new environments, which takes minutes.
check-package: $(UV)
	UV=$(abspath $(UV)) .ci/check-package

# make bench NAMES="nms yolo" runs only those.
bench: $(UV)
	$(PEERS) python -m benchmarks $(NAMES)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
