PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Facts are planted in the demo's history, and asked for. `make accept-recall` makes today's recall the one to keep.
RECALL := $(BIN)/longthread eval longthread/cli/demo_history.jsonl --plant --language both --baselines none --fresh

.PHONY: demo test lint recall accept-recall

demo: $(VENV)/.installed
	$(BIN)/longthread demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

recall: $(VENV)/.installed
	$(RECALL) --compare .ci/recall.json

accept-recall: $(VENV)/.installed
	$(RECALL) --output .ci/recall.json

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Longthread needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

# Compiling all of PyTorch and the other tools would take longer than installing them.
$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@touch $@ $(VENV)/.installed

.venv-examples/.installed: examples/requirements.txt
	$(PYTHON) -m venv .venv-examples
	.venv-examples/bin/pip install --quiet --no-compile --requirement $<
	@touch $@
