# Every target creates the environment, and installs a Redis server if there is none on PATH.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
OLDEST := $(CURDIR)/.venv-oldest/bin
FOLDERS := ledger projections producers workers ops
export PATH := $(BIN):$(PATH):$(CURDIR)/.tools/bin
# The tests start hundreds of processes. If Python could not write bytecode, each of them would
# compile what it imports again.
unexport PYTHONDONTWRITEBYTECODE
# The tests' servers flush every write, which on a disk can cost more than all else that a test does.
# So their files go to memory, where there are 2 GB of it that may hold programs.
IN_MEMORY ?= $(shell $(PYTHON) -c 'import os; fs = os.statvfs("/dev/shm"); \
	fs.f_bavail * fs.f_frsize < 2e9 or fs.f_flag & os.ST_NOEXEC or print("TMPDIR=/dev/shm")' 2>/dev/null)
SUITE := -q -n 4 -o tmp_path_retention_count=1

.PHONY: demo test suite test-oldest test-cluster test-upgrade test-full-disk test-mcp test-valkey test-live chaos mutants lint bench server postgres browser

demo: .venv/runtime server
	@$(BIN)/counterfoil demo

# The servers and the browser are installed, and the linters run, while the tests are compiled.
test:
	@$(MAKE) --no-print-directory -j3 suite lint

suite: .venv/compiled server postgres browser
	$(IN_MEMORY) $(BIN)/pytest $(SUITE) $(ARGS)

# These tests need a package that cannot be installed beside the floors: MCP, the agent
# frameworks, Schemathesis, RQ 3, and the frameworks again.
LEFT_OUT := tests/mcp tests/toolbox/test_examples.py tests/api/test_openapi.py \
	tests/workers/test_stock_rq.py tests/integrations
test-oldest: .venv-oldest/ready server postgres
	@sh ops/install-browser.sh $(OLDEST)/python
	$(IN_MEMORY) PATH="$(OLDEST):$$PATH" $(OLDEST)/pytest $(SUITE) $(LEFT_OUT:%=--ignore=%) $(ARGS)

test-cluster: .venv/dev server postgres
	$(BIN)/pytest -q -s tests/cluster

# It takes the first release from this clone's history.
test-upgrade: .venv/dev server
	$(BIN)/pytest -q -s tests/upgrade

# It mounts small file systems, so it needs Linux and root.
test-full-disk: .venv/dev server postgres
	$(BIN)/pytest -q -s tests/full_disk

# It installs MCP's reference servers and conformance suite into .tools/mcp, and needs Node.js.
test-mcp: .venv/dev server
	$(BIN)/pytest -q -s -rs tests/mcp_reference

# The tests take valkey-server before redis-server. ARGS=tests/cluster runs those instead.
test-valkey: .venv/dev postgres browser
	@sh ops/install-server.sh .tools/valkey valkey
	PATH="$(CURDIR)/.tools/valkey/bin:$$PATH" $(BIN)/pytest -q -n 4 $(ARGS)

chaos: .venv/dev server postgres
	PYTHONPATH=tests $(BIN)/python -m chaos $(ARGS)

mutants: .venv/mutants server
	PYTHONPATH=tests $(BIN)/python -m mutation $(ARGS)

test-live: .venv/dev server
	sh ops/live-test.sh $(ARGS)

# mypy and import-linter read a tree of links that is laid out as the installed package is.
lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@rm -rf build/typecheck/counterfoil && mkdir -p build/typecheck/counterfoil
	@for part in $(FOLDERS) front_door/*.py; do ln -s ../../../$$part build/typecheck/counterfoil/; done
	cd build/typecheck && $(BIN)/mypy --strict -p counterfoil
	cd build/typecheck && $(BIN)/lint-imports --no-cache --config ../../pyproject.toml

bench: .venv/mcp server
	$(BIN)/python -P -m counterfoil.ops.bench $(ARGS)

server:
	@sh ops/install-server.sh .tools

postgres: | server
	@sh ops/install-postgres.sh .tools/postgresql

browser: .venv/dev | postgres
	@sh ops/install-browser.sh $(BIN)/python

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Counterfoil needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml setup.py constraints.txt | .venv/pyvenv.cfg
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt -e .
	@touch $@

.venv/mcp: .venv/runtime
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt -e '.[mcp]'
	@touch $@

# uv installs these packages in a seventh of the time that pip takes.
.venv/dev: pyproject.toml setup.py constraints.txt | .venv/pyvenv.cfg
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt uv
	$(BIN)/uv pip install -q --python $(BIN)/python -c constraints.txt -e '.[dev]'
	@touch .venv/runtime .venv/mcp $@

# This compiles what the tests import, which each of the four processes would otherwise do at once.
# If a test cannot be collected, the run itself says why.
.venv/compiled: .venv/dev
	@$(BIN)/pytest -q --collect-only >/dev/null || true
	@touch $@

.venv/mutants: .venv/dev
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt -e '.[mutants]'
	@touch $@

# OpenRouter's SDK asks for a newer pydantic and httpx, but the tests use only its types.
.venv-oldest/ready: pyproject.toml setup.py constraints.txt tests/project/oldest.py | .venv/pyvenv.cfg
	$(PYTHON) -m venv --clear $(@D)
	$(OLDEST)/python tests/project/oldest.py > $(@D)/requirements.txt
	$(OLDEST)/pip install -q --disable-pip-version-check -r $(@D)/requirements.txt -e .
	$(OLDEST)/pip check
	$(OLDEST)/pip install -q --disable-pip-version-check -c constraints.txt --no-deps openrouter
	@touch $@
