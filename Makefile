# Each target works alone, given Python 3.11+: it makes .venv and installs what it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet
PYTEST := $(BIN)/python -m pytest --quiet

.PHONY: demo test fuzz lint bench-env clean

demo: $(VENV)/.demo
	$(BIN)/dyninf demo

# Numba reads its switches once, on import, so each takes a run of its own.
test: $(VENV)/.test
	$(PYTEST) --numprocesses auto --maxprocesses 4
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -m boundscheck --hypothesis-profile brief
	NUMBA_DISABLE_JIT=1 $(PYTEST) -m interpreted --hypothesis-profile brief

fuzz: $(VENV)/.test
	NUMBA_BOUNDSCHECK=1 $(PYTEST) --numprocesses auto -m hypothesis --hypothesis-profile fuzz

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench-env: $(VENV)/.bench

clean:
	rm -rf $(VENV) .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(VENV)/.demo: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) --editable '.[demo]'
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: $(VENV)/.demo
	$(INSTALL) --group $*
	touch $@
