PYTHON ?= python3
BIN := .venv/bin
SITE := build/manual

FOLDERS := bench data experiments inference models pages review service training

.PHONY: run install docs pictures results test test-all lint types layers lock build/lint

run: .venv/installed
	$(BIN)/candidscan serve $(ARGS)

install: .venv/installed

# A link or an anchor that leads nowhere fails the build.
docs: .venv/installed-docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs/tools \
	  --doctree-dir $(SITE)-doctrees . $(SITE)
	@echo "Open $(SITE)/index.html"

pictures: .venv/installed-test
	$(BIN)/python -m docs.tools.pictures

results: .venv/installed
	$(BIN)/python -m docs.tools.results

# The test processes already fill the cores, and libraries' waiting threads would spin on them.
# Without stored bytecode, each process that a test starts would compile the libraries again.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
  $(BIN)/pytest --dist=loadfile

test: .venv/installed-test
	$(PYTEST) --numprocesses=2 -m unit $(ARGS)

# System tests often wait for a server, so three processes keep two cores busy.
test-all: .venv/installed-test .venv/installed-docs
	$(PYTEST) --numprocesses=3 $(ARGS)

lint: .venv/installed-lint .venv/installed-train
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(MAKE) --no-print-directory types layers

types: build/lint
	cd $< && PYTHONPATH= "$(abspath $(BIN))/mypy" \
	  --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache

layers: build/lint
	cd $< && PYTHONPATH= "$(abspath $(BIN))/lint-imports" --no-cache --no-logo ../../pyproject.toml

# Keeps the versions that still fit. ARGS=--upgrade takes the newest.
lock: .venv/installed-lint
	$(BIN)/uv pip compile requirements.txt --quiet --universal --python-version 3.11 \
	  --generate-hashes --custom-compile-command "make lock" -o deploy/requirements.lock $(ARGS)

# The checkers do not follow `candidscan.__path__`, so they read links laid out like the wheel.
build/lint:
	@rm -rf $@ && mkdir -p $@/candidscan && ln -s ../../app.py $@
	@ln -s $(addprefix ../../../,$(wildcard candidscan/*) $(FOLDERS)) $@/candidscan

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --editable '.[$*]'
	touch $@
