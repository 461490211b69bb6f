# `make PYTHON=/path/to/python` overrides the search.
PYTHON_VERSION := $(shell cat .python-version)
find_python = $(or $(shell .ci/find-python $(1)),$(error Python $(firstword $(1)) was not found. \
	Install it, for example with `uv python install $(firstword $(1))`, and run make again))
PYTHON ?= $(call find_python,$(PYTHON_VERSION))
# Label Studio runs on Python 3.10 to 3.13, and dedupe's BTrees and release 0.1.0 need 3.11.
LABEL_STUDIO_PYTHON ?= $(call find_python,3.13 3.12 3.11 3.10)
PEERS_PYTHON ?= $(call find_python,3.11)
BIN := .venv/bin
PACKAGES := linkage model selection service clients offline benchmarks
PROTOS := $(wildcard proto/battleship/v1/*.proto)
STUBS_OUT ?= proto
API_OUT ?= docs/api.md
TYPESCRIPT := clients/typescript
# Debian's pg_virtualenv runs a command with a temporary PostgreSQL.
WITH_POSTGRESQL ?= pg_virtualenv -t -c --locale=C.UTF-8

.PHONY: install demo test test-faults test-transformer test-label-studio test-report test-typescript lint stubs check-stubs check-wheel constraints
.PHONY: test-web build-typescript speed baseline fixtures test-docs test-ray test-scale test-slow test-deployment lint-deployment

install: .venv/.installed

.venv/.python-version: .python-version
	$(PYTHON) -m venv --clear .venv
	cp $< $@

.venv/.installed: .venv/.python-version pyproject.toml constraints.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/battleship demo

test: install
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

# `make test-faults FAULTS=200 SEED=1` runs longer. With -m, its child processes can import tests/.
test-faults: install
	$(BIN)/python -m pytest tests/faults/*_suite.py

test-transformer: .venv/.transformer-installed
	$(BIN)/pytest tests/transformer/*_suite.py

.venv/.transformer-installed: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[transformer]'
	touch $@

test-ray: .venv/.ray-installed
	$(BIN)/pytest tests/offline/ray_suite.py

.venv/.ray-installed: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[ray]'
	touch $@

build-typescript: $(TYPESCRIPT)/node_modules/.package-lock.json
	cd $(TYPESCRIPT) && npm run build

test-web: install build-typescript
	$(BIN)/pytest tests/clients/web/browser_suite.py

test-typescript: install build-typescript
	$(BIN)/pytest --capture=no tests/clients/typescript_suite.py tests/service/server/access/typescript_suite.py

$(TYPESCRIPT)/node_modules/.package-lock.json: $(TYPESCRIPT)/package-lock.json
	cd $(TYPESCRIPT) && npm ci

test-docs: install
	$(WITH_POSTGRESQL) $(BIN)/pytest tests/docs/*_suite.py

test-slow: install
	$(BIN)/pytest --numprocesses=2 --dist=loadfile tests/benchmarks/*_suite.py \
		tests/service/server/processes_suite.py tests/service/matcher/paper_method_suite.py

test-scale: install
	$(BIN)/pytest tests/model/scale_suite.py tests/clients/entities_suite.py

test-report: install
	$(BIN)/pytest tests/clients/report_suite.py

# With an empty WITH_POSTGRESQL, it tests on SQLite.
test-label-studio: install .venv-label-studio/.installed
	$(WITH_POSTGRESQL) $(BIN)/pytest tests/clients/label_studio/end_to_end.py

# Label Studio's pins of redis and numpy conflict with the server's.
.venv-label-studio/.installed:
	$(LABEL_STUDIO_PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile label-studio==1.23.2
	touch $@

test-deployment: install lint-deployment
	$(BIN)/python -m pytest tests/deployment/deployment_suite.py

lint-deployment: .venv-linters/.installed
	.venv-linters/bin/hadolint Dockerfile
	.venv-linters/bin/check-jsonschema --builtin-schema vendor.compose-spec compose.yaml
	.venv-linters/bin/kubernetes-validate --strict --quiet -k 1.30 deploy/kubernetes/*.yaml

.venv-linters/.installed: deploy/linters.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --requirement $<
	touch $@

# `make speed DATA=directory ROWS="start predict" REPETITIONS=1`. docs/speed.md lists the rows.
# It compiles the modules as an installation would, even where Python is told not to.
REPETITIONS ?= 3
speed: .venv/.ray-installed .venv-peers/.installed .venv-release/.installed
	$(BIN)/python -m compileall -q proto $(PACKAGES)
	$(BIN)/python -m battleship.benchmarks.speed $(DATA) --peers=.venv-peers/bin/python \
		--release=.venv-release/bin/python --repetitions=$(REPETITIONS) \
		$(addprefix --row=,$(ROWS)) $(SPEED_OPTIONS)

# Release 0.1.0, with its own pins.
RELEASE_COMMIT := f09b3c3
.venv-release/.installed:
	$(PEERS_PYTHON) -m venv --clear $(@D)
	git archive --prefix=$(@D)/source/ $(RELEASE_COMMIT) | tar --extract
	$(@D)/bin/pip install --quiet --constraint $(@D)/source/constraints.txt './$(@D)/source[server]'
	touch $@

.venv-peers/.installed: benchmarks/speed/peers/requirements.txt
	$(PEERS_PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

lint: install .layout
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --package battleship
	cd .layout && ../$(BIN)/lint-imports --config ../pyproject.toml --no-cache
	$(BIN)/buf lint proto
	$(BIN)/buf breaking proto --against proto/baseline.binpb

# Records the contracts as released. From then on, `make lint` refuses a change that breaks them.
baseline: install
	$(BIN)/buf build proto --exclude-source-info --output proto/baseline.binpb

fixtures: install
	$(BIN)/python tests/service/stored/write.py

# The packages as they import, for the tools that cannot follow setuptools' package-dir.
.layout: Makefile
	rm -rf $@ && mkdir -p $@/battleship
	ln -s $(addprefix ../../,proto/battleship/v1 $(wildcard proto/battleship/*.py) $(PACKAGES)) $@/battleship

stubs: install
	PATH="$(BIN):$$PATH" python -m grpc_tools.protoc --proto_path=proto $(PROTOS) \
		--python_out=$(STUBS_OUT) --grpc_python_out=$(STUBS_OUT) \
		--mypy_out=quiet:$(STUBS_OUT) --mypy_grpc_out=quiet:$(STUBS_OUT)
	mkdir -p build
	$(BIN)/python -m grpc_tools.protoc --proto_path=proto battleship/v1/selection_service.proto \
		--include_imports --include_source_info --descriptor_set_out=build/api.binpb
	$(BIN)/python docs/generate_api.py build/api.binpb > $(API_OUT)

check-stubs:
	rm -rf build/stubs && mkdir -p build/stubs
	$(MAKE) stubs STUBS_OUT=build/stubs API_OUT=build/stubs/api.md
	diff build/stubs/api.md docs/api.md
	diff -r -x '*.proto' -x '__*' build/stubs/battleship/v1 proto/battleship/v1

check-wheel: install
	.ci/check-wheel

# Pins what a fresh install resolves to today.
constraints:
	rm -rf build/pins && $(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet --editable '.[dev,transformer,ray]'
	build/pins/bin/pip list --format=freeze --exclude-editable --exclude pip --exclude setuptools \
		| sed 's/+.*//' | grep -v -E '^(cuda|nvidia|triton)' > constraints.txt
