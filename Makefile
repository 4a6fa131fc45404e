PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test check bench accuracy

demo: $(VENV)/installed
	$(BIN)/python examples/houses.py out
	$(BIN)/truefit fit out/houses.xlsx "price ~ area + district" --degree 2 --plot out/fit.png --report out/report.html

test: $(VENV)/installed-test
	$(BIN)/pytest

check: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Forcing an old OpenBLAS kernel would slow the peers.
bench: $(VENV)/installed-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(JOBS)

accuracy: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks.accuracy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[$*]"
	touch $@
