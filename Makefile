PYTHON ?= python3
# Use the uv on PATH, or else a private copy.
UV := $(or $(shell command -v uv),.uv/bin/uv)
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(abspath $(dir $(UV))):$(PATH)

.PHONY: setup demo test lint wheels check-installs bench

setup: $(UV)
	$(UV) sync --quiet --all-packages --all-extras --compile-bytecode
	@# uv writes download addresses into uv.lock; the filter keeps them out of git.
	@if [ -e .git ]; then \
		git config filter.versions-only.clean '$(PYTHON) tools/strip_lock.py'; \
		if git diff --quiet -- uv.lock; then git add uv.lock; fi; \
	fi

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv

demo: setup
	@$(BIN)/python tools/demo.py

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test: lint
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal

wheels: $(UV)
	$(UV) build --quiet --all-packages --wheel --out-dir dist

check-installs: setup
	$(BIN)/python tools/check_installs.py

# Peers are given as in: make bench PEERS="--pi $(which pi)"
bench: setup
	$(BIN)/python tools/bench/run_all.py $(PEERS)
