PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= .venv-lowest
# What to test, as in `make test TESTS=tests/io`. The default is everything.
TESTS ?=
PARALLEL ?= -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo quick test test-lowest lint benchmark docs pictures

demo: $(VENV)/.core
	@mkdir -p demo
	$(BIN)/dirconv run figure2 -o demo/figure2.nc
	$(BIN)/dirconv report demo/figure2.nc -o demo/report --quiet

quick: $(VENV)/.test
	$(BIN)/pytest $(PARALLEL) -m "not slow" $(TESTS)

test: $(VENV)/.test
	$(BIN)/pytest $(PARALLEL) $(TESTS)

# The tests on the lowest versions that pyproject.toml allows, in an environment of their own.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest $(PARALLEL) $(TESTS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks

# The site, in docs/_build/html.
docs: $(VENV)/.docs
	rm -rf docs/_build docs/generated
	$(BIN)/sphinx-build -M html docs docs/_build --fail-on-warning --quiet

pictures: $(VENV)/.test
	$(BIN)/python docs/pictures/make.py

$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct -e '.[test]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e '.[$*]'
	touch $@
