PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs peers gpu

demo: $(VENV)/.installed
	$(BIN)/mmload demo

test: $(VENV)/.dev-installed
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs-installed
	$(BIN)/mkdocs build --strict

# The tests that need a GPU, then the GPU benchmark on the photos in the folder PHOTOS.
gpu: $(VENV)/.dev-installed
	$(BIN)/python -m pytest -m gpu
	$(BIN)/python -m benchmarks.gpu "$(PHOTOS)"

# The loaders that benchmarks/ races mmload against.
peers: $(VENV)/.installed
	$(BIN)/pip install --quiet --group peers

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --editable ".[audio,video]"
	touch $@

$(VENV)/.dev-installed: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[all]" --group dev
	touch $@

$(VENV)/.docs-installed: $(VENV)/.installed
	$(BIN)/pip install --quiet --group docs
	touch $@
