PYTHON ?= python3
# The tested release. To try another: make test TORCH=torch==2.11.0
TORCH ?= torch==2.13.0
DEVICE ?= cuda
BIN := .venv/bin

.PHONY: demo test test-all lint docs gpu

demo: .venv/with-package
	$(BIN)/python examples/demo.py

test: .venv/with-test
	$(BIN)/python -m pytest -n 2 --dist loadfile -m "not slow"

test-all: .venv/with-test
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/with-docs
	$(BIN)/python -m mkdocs build --strict

# With the Python that is there, since a GPU machine may be offline. To rehearse: make gpu DEVICE=cpu
gpu:
	$(PYTHON) benchmarks/gpu.py --device $(DEVICE)

.venv/with-package: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "$(TORCH)"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/with-%: .venv/with-package
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
