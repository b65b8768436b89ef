PYTHON ?= python3
WORKERS ?= auto
BIN := .venv/bin
READY := .venv/.ready
TRAINERS := .cache/trainers
# torch asks for these, and trains on a CPU without them. It cannot be imported without its other CUDA libraries.
UNUSED := triton nvidia-cusolver cuda-bindings cuda-pathfinder

.PHONY: demo test test-quick test-clickhouse test-trainers lint format wheel-check bench faults constraints

demo: $(READY)
	$(BIN)/python examples/demo.py

test: $(READY)
	$(BIN)/pytest -n $(WORKERS) --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(TESTS)

# The folders that do no I/O, so no server, browser or broker is needed. Real logs are left out.
test-quick:
	$(MAKE) test TESTS='tests/core tests/streams -m "not corpus"'

# The oldest ClickHouse that is supported, and Compose's.
test-clickhouse: $(READY)
	for engine in chdb==3.7.2 chdb-core==26.3.0; do \
		folder=$$PWD/.cache/clickhouse/$$engine; \
		$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --target "$$folder" $$engine && \
		CLICKHOUSE_ENGINE="$$folder" $(BIN)/pytest tests/sinks/clickhouse tests/dashboards/test_boards.py tests/dashboards/test_macros.py || exit; \
	done

test-trainers: $(READY) $(TRAINERS)/.ready
	$(BIN)/pytest tests/trainers

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

wheel-check: $(READY)
	$(BIN)/python .ci/check_install.py

bench: $(READY)
	$(BIN)/python -m benchmarks

faults: $(READY)
	$(BIN)/python -m tests.faults

constraints: $(READY)
	$(BIN)/uv pip compile --quiet --all-extras --universal --no-header --no-annotate pyproject.toml -o constraints.txt
	echo accelerate lightning torch 'transformers[serving]' | xargs -n 1 | $(BIN)/uv pip compile --quiet --universal --python-version 3.11 \
		--no-header --no-annotate $(addprefix --no-emit-package ,$(UNUSED)) - -o tests/trainers/constraints.txt

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit("firstfault needs Python 3.11 or later" if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable ".[server,mcp,dev]"
	$(BIN)/python -m compileall -q $(notdir $(wildcard .types/firstfault/*))
	touch $@

$(TRAINERS)/.ready: tests/trainers/constraints.txt | $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(TRAINERS)
	$(BIN)/uv pip sync --quiet --python $(TRAINERS) $<
	touch $@
