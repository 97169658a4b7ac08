# Each target works alone, given Python 3.11+: it makes .venv and installs what it needs.
PYTHON ?= python3
VENV ?= .venv
LOWEST_VENV ?= .venv-lowest
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet
PYTEST := $(BIN)/python -m pytest --quiet

.PHONY: demo test test-lowest fuzz lint bench-env clean

demo: $(VENV)/.demo
	$(BIN)/dyninf demo

# Numba reads its switches once, on import, so each takes a run of its own.
test: $(VENV)/.test
	$(PYTEST) --numprocesses auto --maxprocesses 4
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -m boundscheck --hypothesis-profile brief
	NUMBA_DISABLE_JIT=1 $(PYTEST) -m interpreted --hypothesis-profile brief

# The oldest version that pyproject.toml allows of each dependency, with every extra. TESTS picks some tests.
test-lowest: $(LOWEST_VENV)/.lowest
	$(LOWEST_VENV)/bin/python -m pytest --quiet --numprocesses auto --maxprocesses 4 $(TESTS)

fuzz: $(VENV)/.test
	NUMBA_BOUNDSCHECK=1 $(PYTEST) --numprocesses auto -m hypothesis --hypothesis-profile fuzz

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench-env: $(VENV)/.bench

clean:
	rm -rf $(VENV) $(LOWEST_VENV) .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(VENV)/.demo: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) --editable '.[demo]'
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: $(VENV)/.demo
	$(INSTALL) --group $*
	touch $@

# pip cannot prefer old versions; uv can.
$(LOWEST_VENV)/.lowest: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST_VENV)
	$(LOWEST_VENV)/bin/python -m pip install --quiet uv
	$(LOWEST_VENV)/bin/python -m uv pip install --quiet --resolution lowest-direct \
		--editable . --requirements pyproject.toml --all-extras --group test
	touch $@
