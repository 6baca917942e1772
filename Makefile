# Each target makes .venv and installs what it needs. Only make, and the Python of .python-version, have to be there.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# torch and its CUDA libraries are 5 GB, which pip would unpack and compile on one core.
INSTALL := $(BIN)/uv pip install --quiet --python .venv --constraint constraints-dev.txt --editable
# Each module is compiled when it is first imported, and the tests start hundreds of processes that reuse that.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-heavy lint bench clean

run: .venv/core
	$(BIN)/flightrt run --policy sac.onnx --rate 500 $(ARGS)

test: .venv/dev
	$(BIN)/pytest --numprocesses 2 -m 'not heavy' $(ARGS)

test-heavy: .venv/peers
	$(BIN)/pytest --numprocesses 2 -m heavy $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/peers
	$(BIN)/pytest benchmarks $(ARGS)

clean:
	rm -rf .venv build dist

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

.venv/core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/dev: pyproject.toml constraints-dev.txt | $(BIN)/uv
	$(INSTALL) '.[dev]'
	@touch $@ .venv/core

.venv/peers: .venv/dev
	$(INSTALL) '.[peers]'
	@touch $@
