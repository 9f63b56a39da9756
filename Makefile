PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lint docs benchmark

demo: .venv/with-core
	$(BIN)/blunt demo

test: .venv/with-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

# The readers, the formulas, the stored files and the gate.
QUICK := tests/data tests/expressions tests/io/test_exports.py tests/io/test_files.py \
	tests/evasion/test_bracket.py tests/cli/test_gate_edges.py tests/test_losses.py tests/test_releases.py

quick: .venv/with-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile $(QUICK)

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/with-docs
	$(BIN)/mkdocs build

benchmark: .venv/with-benchmark .venv/with-torchattacks .venv/with-groot
	$(if $(DATA),,$(error name the folder of data sets: make benchmark DATA=folder))
	$(BIN)/python benchmarks/attack.py "$(DATA)"
	$(BIN)/python benchmarks/scale.py "$(DATA)"
	$(BIN)/python benchmarks/shapes.py "$(DATA)"
	$(BIN)/python benchmarks/cluster.py
	$(BIN)/python benchmarks/reading.py
	$(BIN)/python benchmarks/first_run.py "$(DATA)"
	$(BIN)/python benchmarks/floor.py "$(DATA)"
	$(BIN)/python benchmarks/tables.py "$(DATA)"
	$(BIN)/python benchmarks/attackers.py "$(DATA)"
	$(BIN)/python benchmarks/score.py "$(DATA)"
	$(BIN)/python benchmarks/payments.py .venv/payments
	$(BIN)/python benchmarks/cost.py .venv/payments --model model.joblib
	$(BIN)/python benchmarks/sizes.py
	$(BIN)/python benchmarks/score_networks.py "$(DATA)"
	$(BIN)/python benchmarks/report.py "$(DATA)"
	$(BIN)/python benchmarks/robust_networks.py "$(DATA)"
	$(BIN)/python benchmarks/robust_jobs.py "$(DATA)"
	$(BIN)/python benchmarks/certified.py "$(DATA)" .venv/groot/bin/python
	$(BIN)/python benchmarks/certified_budgets.py "$(DATA)"
	$(BIN)/python benchmarks/tabularbench.py "$(DATA)"
	$(BIN)/python benchmarks/robust_trees.py "$(DATA)" .venv/groot/bin/python

# It pins packages that its attacks do not use.
.venv/with-torchattacks: | $(BIN)/python
	$(BIN)/python -m pip install -q --no-deps torchattacks==3.5.1
	touch $@

# GROOT needs NumPy 1, so it cannot share an environment.
.venv/with-groot: | $(BIN)/python
	$(PYTHON) -m venv .venv/groot
	.venv/groot/bin/python -m pip install -q "numpy<2" groot-trees==0.0.17
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
