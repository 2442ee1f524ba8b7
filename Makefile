PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Facts are planted in the demo's history, and asked for. `make accept-recall` makes today's recall the one to keep.
RECALL := $(BIN)/longthread eval longthread/cli/demo_history.jsonl --plant --language both --baselines none

TS := clients/typescript
HOSTS := .venv-hosts

# Most tests make a data folder, which takes half the time in memory. A container's /dev/shm is too small for that.
MEMORY := $(shell df -k /dev/shm 2>/dev/null | awk '$$4 + 0 > 4000000 { print "TMPDIR=/dev/shm" }')

# PostgreSQL takes about a second a test, so by default it gets the canary and the tests of storage, jobs and locks.
ON_POSTGRES ?= tests/canary tests/jobs tests/store tests/memory/test_upgrading.py
SPEED ?= not slow

.PHONY: demo test test-slow test-postgres test-hosts lint recall accept-recall typescript typescript-types

demo: $(VENV)/.installed
	$(BIN)/longthread demo

test: $(VENV)/.installed-dev
	$(MEMORY) $(BIN)/pytest --numprocesses 3 --dist loadfile -m 'not slow'

# These kill processes, fuzz the routes, fill disks and need PyTorch. They would take CI past a quarter of an hour.
test-slow: $(VENV)/.installed-dev
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[sentence-transformers]'
	$(MEMORY) $(BIN)/pytest --numprocesses 2 -m slow
	$(MAKE) test-postgres SPEED='(slow or not slow)' \
		ON_POSTGRES='tests/admin tests/ingest/test_long_writes.py tests/store/test_scaled_out.py'

test-postgres: $(VENV)/.installed-dev
	export $(MEMORY) LONGTHREAD_TEST_DATABASE_URL && trap '.ci/postgres stop' EXIT \
		&& LONGTHREAD_TEST_DATABASE_URL=$$(.ci/postgres start) \
		&& $(BIN)/pytest -m '(storage or postgres) and not model and $(SPEED)' -p no:cacheprovider $(ON_POSTGRES)

# Hermes and OpenClaw run in a network that has only loopback, with an empty environment. It needs Linux and micromamba.
test-hosts: $(VENV)/.installed-dev $(HOSTS)/.installed .venv-examples/.installed typescript
	$(HOSTS)/hermes/bin/pip install --quiet --force-reinstall --no-deps ./clients/python
	tar -xzf $(HOSTS)/$$(cd $(TS) && npm pack --silent --pack-destination $(CURDIR)/$(HOSTS)) \
		--strip-components 1 --one-top-level=$(HOSTS)/openclaw/node_modules/longthread
	unshare --net --map-root-user sh -c 'ip link set lo up && exec "$$@"' sh env -i HOME=$$(mktemp -d) PATH="$$PATH" \
		LONGTHREAD_TEST_HOSTS=$(CURDIR)/$(HOSTS) LONGTHREAD_TEST_EXAMPLES_PYTHON=$(CURDIR)/.venv-examples/bin/python \
		$(BIN)/pytest tests/adapters tests/client/test_examples.py -k 'hermes or openclaw or autogen'

typescript: $(TS)/node_modules/.package-lock.json
	npm run --prefix $(TS) --silent build

# Run this after a change to the API or to the tools.
typescript-types: $(VENV)/.installed $(TS)/node_modules/.package-lock.json
	$(BIN)/python $(TS)/scripts/generate.py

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

# Compiling all the tools would take longer than installing them. So Python must be free to keep
# what it compiles on first use, or each process that a test starts would do that again.
unexport PYTHONDONTWRITEBYTECODE
$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@touch $@ $(VENV)/.installed

.venv-examples/.installed: examples/requirements.txt
	$(PYTHON) -m venv .venv-examples
	.venv-examples/bin/pip install --quiet --no-compile --requirement $<
	@touch $@

$(TS)/node_modules/.package-lock.json: $(TS)/package-lock.json
	npm ci --prefix $(TS) --silent --no-audit --no-fund

$(HOSTS)/.installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(HOSTS)/node --channel conda-forge nodejs=26
	PATH="$(CURDIR)/$(HOSTS)/node/bin:$$PATH" npm install --prefix $(HOSTS)/openclaw --silent --ignore-scripts openclaw@2026.9.6
	$(PYTHON) -m venv $(HOSTS)/hermes
	$(HOSTS)/hermes/bin/pip install --quiet --no-compile hermes-agent==0.19.0
	@touch $@
