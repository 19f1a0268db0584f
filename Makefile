# Needs only Python 3.11 or later: uv installs itself into .tools, and the rest into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \(1[23]\)\..*/\1/p')
RUN := $(UV) run --frozen $(if $(CUDA),--extra cuda$(CUDA))
PEERS := UV_PROJECT_ENVIRONMENT=.venv-peers $(RUN) --group peers

.PHONY: demo test lint docs check-package bench

demo: $(UV)
	$(RUN) jaxvision train yolo --data synthetic --backbone tiny --epochs 2 --out runs/demo
	$(RUN) jaxvision evaluate runs/demo
	$(RUN) jaxvision predict runs/demo synthetic --out runs/demo/pictures

test: $(UV)
	$(RUN) pytest -n 2 --dist loadfile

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

bench: $(UV)
	$(PEERS) python -m benchmarks

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
