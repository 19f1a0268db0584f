# Needs only Python 3.11 or later: uv installs itself into .tools, and the rest into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \(1[23]\)\..*/\1/p')
RUN := $(UV) run --frozen $(UV_OPTIONS) $(if $(CUDA),--extra cuda$(CUDA))
PEERS := UV_PROJECT_ENVIRONMENT=.venv-peers $(RUN) --group peers

.PHONY: demo test lint docs check-package bench

demo: $(UV)
	$(RUN) jaxvision train yolo --data synthetic --backbone tiny --epochs 2 --out runs/demo
	$(RUN) jaxvision evaluate runs/demo
	$(RUN) jaxvision predict runs/demo synthetic --out runs/demo/pictures

# In the order of the files the short ones come last, so that neither worker waits at the end.
test: $(UV)
	$(RUN) pytest -n 2 --dist loadfile --no-loadscope-reorder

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

# make bench SUITES="boxes tasks" runs only those.
bench: $(UV)
	$(PEERS) python -m benchmarks $(SUITES)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
