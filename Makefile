PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/with-core
	$(BIN)/blunt demo

test: .venv/with-test
	$(BIN)/pytest -q

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/with-core
	$(if $(DATA),,$(error name the folder of data sets: make benchmark DATA=folder))
	$(BIN)/python benchmarks/attack.py "$(DATA)"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
