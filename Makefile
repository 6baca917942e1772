# Each target makes .venv and installs what it needs. Only make, and the Python of .python-version, have to be there.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# torch and its CUDA libraries are 5 GB, which pip would unpack and compile on one core.
INSTALL := $(BIN)/uv pip install --quiet --constraint constraints-dev.txt
# Each module is compiled when it is first imported, and the tests start hundreds of processes that reuse that.
unexport PYTHONDONTWRITEBYTECODE
# A test that hangs fails after 10 minutes, with the stack of each thread.
IN_PARALLEL := --numprocesses 2 --dist worksteal -o faulthandler_timeout=600 -o faulthandler_exit_on_timeout=true
TIMED = $(BIN)/pytest benchmarks -m 'not untimed' $(ARGS)
UNTIMED = $(BIN)/pytest benchmarks -m untimed --numprocesses logical --dist worksteal -p no:benchmark $(ARGS)

.PHONY: run test test-heavy test-lowest lint bench bench-timed bench-untimed clean

run: .venv/core
	$(BIN)/flightrt run --policy sac.onnx --rate 500 $(ARGS)

test: .venv/dev
	$(BIN)/pytest $(IN_PARALLEL) -m 'not heavy' $(ARGS)

test-heavy: .venv/peers
	$(BIN)/pytest $(IN_PARALLEL) -m heavy $(ARGS)

test-lowest: .venv/lowest/installed
	.venv/lowest/bin/pytest $(IN_PARALLEL) @tests/lowest.txt $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each half runs even if the other fails. Status 5 says that ARGS chose nothing in that half.
bench: .venv/peers
	$(TIMED); timed=$$?; $(UNTIMED); case $$timed$$? in 00|05|50) ;; *) exit 1;; esac

bench-timed: .venv/peers
	$(TIMED)

bench-untimed: .venv/peers
	$(UNTIMED)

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
	$(INSTALL) --python .venv --editable '.[dev]'
	@touch $@ .venv/core

.venv/peers: .venv/dev
	$(INSTALL) --python .venv --editable '.[peers]'
	@touch $@

.venv/lowest/installed: pyproject.toml constraints-dev.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python .venv $(@D)
	$(BIN)/python .ci/floors.py > $(@D)/floors.txt
	$(INSTALL) --python $(@D) --only-binary :all: --no-binary flightrt \
		--requirement $(@D)/floors.txt --editable '.[dev]' playwright
	@touch $@
