PYTHON ?= python3
BIN := .venv/bin
# mypy and import-linter cannot follow the editable install, so they read this tree of links.
LINKED := build/linked

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/stillray demo $(ARGS)

test: .venv/installed
	$(BIN)/pytest $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(LINKED) && mkdir -p $(LINKED)/stillray
	cd $(LINKED)/stillray && ln -s ../../../stillray/*.py ../../../conf ../../../datasets \
		../../../denoise ../../../experiments ../../../render .
	cd $(LINKED) && ../../$(BIN)/mypy --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache -p stillray
	cd $(LINKED) && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,launchers,mitsuba,oidn]"
	touch $@
