# Each target sets up what it needs, from locked versions. See docs/development.md.

PYTHON ?= python3
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.15
VENV ?= .venv
BIN := $(VENV)/bin
NPM := npm --prefix extension
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header $(LOCK_ARGS)
INSTALL_UNLOCKED := SKIP_JUPYTER_BUILDER=1 $(BIN)/uv pip install --editable '.[cluster]' --group dev

PACKAGES := $(VENV)/.installed
PEERS := $(VENV)/.peers-installed
NVRTC := $(VENV)/nvrtc/.installed
CUPY := $(VENV)/cupy/.installed
NODE_PACKAGES := extension/node_modules/.package-lock.json
VIEWS := workbench/static/views.js
LAB_EXTENSION := share/jupyter/labextensions/dataflow-workbench

.PHONY: lab test test-oldest test-newest check bench docs wheel lock wire setup peers nvrtc cupy
.DELETE_ON_ERROR:

lab: setup
	$(BIN)/workbench lab notebooks $(LAB_ARGS)

test: setup nvrtc cupy
	$(NPM) test
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup $(PYTEST_ARGS)

# Only our own dependencies are held at their floors. The test tools have none.
test-oldest: setup
	$(BIN)/uv venv --quiet --clear --python $(OLDEST_PYTHON) $(VENV)/oldest
	$(BIN)/uv pip compile --quiet --python $(VENV)/oldest --resolution lowest-direct --no-deps \
		pyproject.toml --extra cluster --output-file $(VENV)/oldest/floors.txt
	$(INSTALL_UNLOCKED) --python $(VENV)/oldest --constraints $(VENV)/oldest/floors.txt
	$(VENV)/oldest/bin/python -m pytest $(PYTEST_ARGS)

test-newest: setup
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) $(VENV)/newest
	$(INSTALL_UNLOCKED) --python $(VENV)/newest
	$(VENV)/newest/bin/python -m pytest $(PYTEST_ARGS)

check: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(NPM) run lint
	$(NPM) run typecheck

bench: $(PEERS)
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

# The list of public names only grows.
docs: $(PACKAGES)
	$(BIN)/python -m tests.support.ops_page > docs/ops.md
	$(BIN)/python extension/generate.py > extension/src/documents.ts
	$(BIN)/python -m tests.support.public_api | LC_ALL=C sort -u -o tests/public_api.txt - tests/public_api.txt

wheel: $(PACKAGES) $(NODE_PACKAGES)
	$(BIN)/hatchling build --target wheel

lock: | $(PACKAGES)
	$(LOCK) pyproject.toml --extra cluster --group dev --output-file requirements/dev.txt
	$(LOCK) --group peers --constraints requirements/dev.txt --output-file requirements/peers.txt
	$(LOCK) --group nvrtc --output-file requirements/nvrtc.txt
	$(LOCK) --group cupy --no-emit-package numpy --output-file requirements/cupy.txt

# Generated modules refuse a protobuf older than their compiler's, so this one is for our floor.
wire: | $(PACKAGES)
	$(BIN)/uv run --no-project --isolated --with grpcio-tools==1.71.0 python -m grpc_tools.protoc \
		--proto_path=. --python_out=. --pyi_out=. workbench/formats/wire/*.proto

setup: $(PACKAGES) $(VIEWS)

peers: $(PEERS)

nvrtc: $(NVRTC)

cupy: $(CUPY)

# pip copies the JupyterLab extension. A link in its place follows every rebuild, but must be gone
# before pip uninstalls, which would reach through it.
$(PACKAGES): pyproject.toml requirements/dev.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed. Name one with: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-deps --requirement requirements/dev.txt
	rm -rf $(VENV)/$(LAB_EXTENSION)
	SKIP_JUPYTER_BUILDER=1 $(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	rm -rf $(VENV)/$(LAB_EXTENSION)
	ln -s "$(CURDIR)/extension/prefix/$(LAB_EXTENSION)" $(VENV)/$(LAB_EXTENSION)
	touch $@

$(PEERS): $(PACKAGES) requirements/peers.txt
	$(BIN)/python -m pip install --quiet --no-deps --requirement requirements/peers.txt
	touch $@

# Both are kept off the import path. There, CuPy would prefer this old NVRTC to the machine's own,
# and this CuPy would clash with the one that a cuda extra installs.
$(NVRTC) $(CUPY): $(VENV)/%/.installed: requirements/%.txt | $(PACKAGES)
	rm -rf $(@D)
	$(BIN)/python -m pip install --quiet --no-deps --target $(@D) --requirement $<
	mkdir -p $(@D) && touch $@

$(NODE_PACKAGES): extension/package.json extension/package-lock.json
	$(NPM) ci
	touch $@

$(VIEWS): $(NODE_PACKAGES) $(wildcard extension/*.mjs) $(shell find extension/src)
	$(NPM) run build
