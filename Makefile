PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.installed
	$(BIN)/agent solve convt3d_batchnorm_avgpools $(DEMO_SIZE)

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadgroup

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Full size on a GPU, and small on a CPU.
DEMO_SIZE = $(shell $(BIN)/python -c "from sandbox.devices import default_device; \
	print('--set batch_size=4' if default_device() == 'cpu' else '')")

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed
