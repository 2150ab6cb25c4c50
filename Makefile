PYTHON ?= python3
BIN := .venv/bin
WORKERS ?= auto
# Idle threads of OpenMP and OpenBLAS sleep: spinning would take the other workers' cores.
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 \
	$(BIN)/pytest --numprocesses $(WORKERS) --maxprocesses 4 --dist worksteal

LOWEST := .venv/lowest
# What exercises each dependency of the core and the service, without torch or TensorFlow.
LOWEST_TESTS := tests/classifiers/test_against_oracles.py tests/classifiers/test_calibration.py \
	tests/commands/test_commands.py tests/encoders/test_tokenizer.py \
	tests/encoders/test_weights.py tests/storage/test_format_2.py tests/index/test_ivf.py tests/io \
	tests/server/test_api.py tests/server/test_running.py tests/test_sklearn.py
NEEDS_OTHER_EXTRAS := torch or read_english or undoing_a_tuning or embedded_again

.PHONY: demo test test-fast test-lowest lint

demo: .venv/.core
	$(BIN)/ilk demo

test: .venv/.dev
	$(PYTEST)

# No download, torch, TensorFlow or browser: see tests/conftest.py.
test-fast: .venv/.dev
	$(PYTEST) --fast

# With a cache of its own, so that these versions also prepare the encoder.
test-lowest: $(LOWEST)/.installed
	ILK_CACHE=$(CURDIR)/$(LOWEST)/cache \
		$(LOWEST)/bin/pytest $(LOWEST_TESTS) -k "not ($(NEEDS_OTHER_EXTRAS))"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/.core

# The versions are pinned first, so that no test tool can raise one.
$(LOWEST)/.installed: pyproject.toml Makefile | .venv/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct pyproject.toml \
		--extra parquet --extra serve --extra xlsx --output-file $(LOWEST)/pins.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) -r $(LOWEST)/pins.txt -e . \
		httpx hypothesis pandas pytest pytest-timeout pytest-xdist
	touch $@

DATA ?= $(ILK_DATA)

.PHONY: bench
bench: .venv/.core
	$(BIN)/python benchmarks/peers/run.py --data "$(DATA)" $(BENCH_OPTIONS)
