PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv

.PHONY: demo test lint install lock

demo: install
	$(BIN)/segboard demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

lock: | $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-annotate \
		--custom-compile-command "make lock" --group dev pyproject.toml --output-file requirements.lock

.venv/installed: requirements.lock pyproject.toml | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode \
		--require-hashes --requirement requirements.lock
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
