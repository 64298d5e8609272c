# Each target makes its own virtual environment, from the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
WORKERS ?= 2
# numba's last wheel for an Intel Mac is older than its pin, and needs an older NumPy.
NOT_INTEL_MAC := ; sys_platform != "darwin" or platform_machine != "x86_64"

.PHONY: demo test lint docs pins

demo: $(VENV)/core-installed
	$(BIN)/conceptleak demo

test: $(VENV)/dev-installed
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadfile $(PYTEST_FLAGS)

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/dev-installed
	$(BIN)/mkdocs build

# Records what the environment holds now. Upgrade packages in it first, and run the tests.
pins:
	$(BIN)/python -m pip freeze --exclude-editable | grep -Eiv '^(nvidia|cuda|triton)' \
		| sed -E 's/\+.*//; /^(numba|llvmlite|numpy)==/s/$$/$(NOT_INTEL_MAC)/' > constraints.txt

$(VENV)/pyvenv.cfg:
	$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/core-installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable .
	touch $@

$(VENV)/dev-installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) torch
	$(INSTALL) --editable ".[dev]"
	touch $@
