PYTHON ?= python3
BIN = .venv/bin
PAGE_BIN = tools/page/node_modules/.bin
STATIC = host/modeswarm_host/web/static

.PHONY: demo test lint bench

demo: .venv/host
	$(BIN)/modeswarm demo

test: .venv/test
	$(BIN)/pytest -n 3 --dist worksteal

lint: .venv/test .venv/page
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(PAGE_BIN)/biome check --config-path tools/page --error-on-warnings $(STATIC)/*.js $(STATIC)/*.ts
	$(PAGE_BIN)/tsc --project tools/page

# Installs what the commands in tools/ need.
bench: .venv/bench

.venv/page: tools/page/package.json .venv/test
	npm install --silent --no-package-lock --no-audit --no-fund --prefix tools/page
	touch $@

# One stamp for each extra. The last steps compile the learner and the judge, so that the first real start is quick.
.venv/%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[$*]'
	$(BIN)/python -c 'import modeswarm_edge; modeswarm_edge.DSOS(1).learn_one([0])'
	$(BIN)/python -c 'from modeswarm_edge.judging.judge import load_kernel; load_kernel()'
	touch $@
