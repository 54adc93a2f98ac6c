PYTHON ?= python3
BIN := .venv/bin
# The tests start the command hundreds of times, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-cloud bench lint format generate install clean

demo: install
	$(BIN)/stackroll demo

test: install
	$(BIN)/pytest -n 2 --dist worksteal -m 'not slow and not cloud' $(ARGS)

test-slow: install
	$(BIN)/pytest -n 2 --dist worksteal -m 'slow and not cloud' $(ARGS)

test-cloud: install
	$(BIN)/pytest -n 3 --dist loadfile --timeout 400 -m cloud $(ARGS)

bench: install
	$(BIN)/python -m benchmarks.versus $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

generate: install
	$(BIN)/python -m stackroll_schemas schemas
	$(BIN)/python -m tests.support.type_reference

install: .venv/installed

.venv/installed: pyproject.toml requirements-dev.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.txt --editable '.[dev]'
	touch $@

clean:
	rm -rf .venv dist .*_cache .hypothesis
