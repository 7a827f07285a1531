PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint bench

demo: .venv/host
	$(BIN)/modeswarm demo

test: .venv/test
	$(BIN)/pytest -n 3 --dist worksteal

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Installs what the commands in tools/ need.
bench: .venv/bench

# One stamp for each extra. The last step compiles the learner, so that the first real start is quick.
.venv/%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[$*]'
	$(BIN)/python -c 'import modeswarm_edge; modeswarm_edge.DSOS(1).learn_one([0])'
	touch $@
