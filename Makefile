PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
STUBS ?= .

.PHONY: demo test quick lint bench stubs lock clean

demo: $(VENV)/.demo
	@$(BIN)/capi-provider demo $(ARGS)

# The tests start the program often, so bytecode is written even where Python is told not to.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest

# Tests often wait for servers, so it takes four workers to keep two cores busy.
test: lint
	$(PYTEST) -n 4 --dist loadfile --no-loadscope-reorder $(ARGS)

quick: $(VENV)/.dev
	$(PYTEST) -n 2 --dist loadfile -m "not api_server" $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: $(VENV)/.dev
	@$(BIN)/python -m benchmarks $(ARGS)

# The virtual path makes the stubs import each other as members of the package.
stubs: $(VENV)/.dev
	PATH="$(abspath $(BIN)):$$PATH" python -m grpc_tools.protoc -Iprovider/rpc/gen=proto \
		--python_out=$(STUBS) --mypy_out=quiet:$(STUBS) \
		provider/rpc/gen/externalgrpc.proto provider/rpc/gen/kubernetes.proto

COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
lock: $(VENV)/.dev
	$(COMPILE) --extra demo --group dev -o requirements/dev.txt $(ARGS)
	$(COMPILE) --extra demo -c requirements/dev.txt -o requirements/demo.txt
	$(COMPILE) -c requirements/dev.txt -o requirements/runtime.txt

clean:
	rm -rf $(VENV) .mypy_cache .ruff_cache .pytest_cache .hypothesis .import_linter_cache

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or newer is needed: make PYTHON=/path/to/python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.%: requirements/%.txt pyproject.toml | $(BIN)/python
	@echo "Installing the pinned packages of $< into $(VENV)"
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -r $<
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --editable .
	@touch $@
