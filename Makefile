# Needs only Python 3.11 or later: uv installs itself into .tools, and the rest into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \(1[23]\)\..*/\1/p')
RUN := $(UV) run --frozen $(if $(CUDA),--extra cuda$(CUDA))
PEERS := UV_PROJECT_ENVIRONMENT=.venv-peers $(RUN) --group peers

.PHONY: demo test lint bench

demo: $(UV)
	$(RUN) jaxvision train yolo --data synthetic --backbone tiny --epochs 2 --out runs/demo
	$(RUN) jaxvision evaluate runs/demo
	$(RUN) python -m experiments.street_scenes runs/demo/scenes
	$(RUN) jaxvision predict runs/demo runs/demo/scenes --out runs/demo/pictures

test: $(UV)
	$(RUN) pytest -n 2 --dist loadfile

lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

bench: $(UV)
	$(PEERS) python -m benchmarks

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
