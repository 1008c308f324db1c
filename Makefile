PYTHON ?= python3
BIN = .venv/bin
# uv runs under any Python, and creates .venv with the version in .python-version.
UV = .venv-uv/bin/uv
INSTALL = $(UV) pip install --python .venv
# Each file stays on one worker, so that its fixtures are created once. tests/conftest.py orders the files.
PYTEST = $(BIN)/pytest -q -n logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder
# uv compiles no bytecode, so without a cache every process would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test test-fast lint gpu

demo: install
	$(BIN)/brushcam demo

install: .venv/installed

test: .venv/dev-installed
	$(PYTEST)

test-fast: .venv/dev-installed
	$(PYTEST) tests/unit

gpu: .venv/dev-installed
	$(INSTALL) -e ".[cuda]"
	$(BIN)/pytest -q tests/integration/test_cuda.py tests/integration/test_device_path.py
	$(BIN)/python -m brushcam.benchmarks.gpu

# import-linter and mypy need the four directories laid out as the one package that they install as.
lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed build/lib
	$(INSTALL) -q --no-deps --reinstall --target build/typed .
	cd build/typed && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p brushcam

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install -q uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --clear .venv

.venv/installed: setup.cfg .venv/pyvenv.cfg | $(UV)
	$(INSTALL) -e .
	touch $@

.venv/dev-installed: setup.cfg .venv/pyvenv.cfg | $(UV)
	$(INSTALL) -e ".[dev]"
	touch $@ .venv/installed
