PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv

LOWEST := .venv/lowest
IN_PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-lowest lint install lock

demo: install
	$(BIN)/segboard demo

test: install
	$(BIN)/pytest $(IN_PARALLEL)

# The same tests, on the lowest version of each dependency that pyproject.toml allows.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest $(IN_PARALLEL)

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

$(LOWEST)/installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(UV) pip compile --quiet --resolution lowest-direct pyproject.toml -o $(LOWEST)/pins.txt
	$(UV) pip install --quiet --python $(LOWEST) --compile-bytecode \
		--requirement $(LOWEST)/pins.txt --group dev --editable . uv
	touch $@

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
