PYTHON ?= python3
BIN = .venv/bin
PAGE_BIN = tools/page/node_modules/.bin
STATIC = host/modeswarm_host/web/static

# The tests start hundreds of processes, and without a cache each would compile the project anew.
unexport PYTHONDONTWRITEBYTECODE
# OpenBLAS's idle threads spin, on cores that the other tests need.
export OPENBLAS_NUM_THREADS = 1

.PHONY: demo test test-slow lint bench kernels wheel

demo: .venv/host
	$(BIN)/modeswarm demo

test: kernels .venv/equipment
	$(BIN)/pytest -n 3 --dist worksteal -m 'not slow'

test-slow: kernels
	$(BIN)/pytest -n 3 -m slow

lint: .venv/test .venv/page
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(PAGE_BIN)/biome check --config-path tools/page --error-on-warnings $(STATIC)/*.js $(STATIC)/*.ts
	$(PAGE_BIN)/tsc --project tools/page

# Compiles the learner and the judge, if their source has changed.
kernels: .venv/test
	$(BIN)/python -m modeswarm_edge.kernels.building

# One wheel for every system, in dist/.
wheel:
	$(PYTHON) -m pip wheel --no-deps --wheel-dir dist .

# Installs what the commands in tools/ need.
bench: .venv/bench

.venv/page: tools/page/package.json .venv/test
	npm install --silent --no-package-lock --no-audit --no-fund --prefix tools/page
	touch $@

# Without npm, the tests that need these are skipped.
.venv/equipment: tools/equipment/package.json .venv/test
	-npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts --prefix tools/equipment && touch $@

# One stamp for each extra.
.venv/%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt --editable '.[$*]'
	touch $@
