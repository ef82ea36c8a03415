GOLANGCI_VERSION := 2.12.2
GOLANGCI_DIR := .tools/golangci-lint-$(GOLANGCI_VERSION)
GOLANGCI := $(GOLANGCI_DIR)/bin/golangci-lint
CLIENTS := tests/clients/node_modules/.package-lock.json
VENV := tests/clients/.venv
NPM_BIN := tests/clients/node_modules/.bin
PYTHON_SOURCES := clients/python examples
HAS_PYTHON := python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null

.PHONY: build dist dev test lint lint-node lint-python fuzz simulate chaos chaos-unfenced bench clients clean

build:
	go build -o bin/dispatcher ./cmd/dispatcher

dist:
	go build -buildvcs=auto -o bin/dispatcher ./cmd/dispatcher
	deploy/dist.sh
	@if command -v npm >/dev/null; then clients/pack.sh typescript dist; else echo "SKIPPED the TypeScript client's package: install Node.js 20 or later with npm"; fi
	@if $(HAS_PYTHON); then $(MAKE) --silent $(VENV)/installed && clients/pack.sh python dist; else echo "SKIPPED the Python client's package: install Python 3.11 or later with venv"; fi
	cd dist && sha256sum -- dispatcher* >SHA256SUMS

dev: build
	bin/dispatcher dev

# Go's test cache cannot see that the binary under test has changed, hence -count=1.
# The longest suite is named first, so that the others run beside it.
# go test hides the reasons for skips, so they are repeated here.
test: clients
	go test -count=1 -parallel=4 -timeout=24m -vet=off ./tests/e2e ./...
	@command -v npm >/dev/null || echo "SKIPPED the tests with the TypeScript client, Foundry, ethers, viem, Hardhat Ignition and the Hiero SDK: install Node.js 20 or later with npm, then run make test again"
	@$(HAS_PYTHON) || echo "SKIPPED the tests with the Python client and web3.py: install Python 3.11 or later with venv, then run make test again"
	@command -v curl >/dev/null || echo "SKIPPED the example with curl: install curl"
	@command -v redis-server >/dev/null || echo "SKIPPED the tests with Redis: install redis-server"
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || echo "SKIPPED the tests with PostgreSQL: install its server"
	@command -v pgbouncer >/dev/null || test -x /usr/sbin/pgbouncer || echo "SKIPPED the test with PgBouncer: install pgbouncer"
	@command -v promtool >/dev/null || echo "SKIPPED the tests of the alerts and the dashboard: install prometheus"
	@command -v chromium >/dev/null || echo "SKIPPED the tests of the console: install chromium"
	@test "$$(id -u)" = 0 || echo "SKIPPED the tests of power loss: run them as root, on Linux"
	@test -n "$$MIRROR_OPENAPI" || echo "SKIPPED the check of the local mirror against its specification: set MIRROR_OPENAPI to the path of the Hiero Mirror Node's openapi.yaml (0.154.0)"

lint: $(GOLANGCI) clients
	$(GOLANGCI) run
	go vet ./...
	@if command -v npm >/dev/null; then $(MAKE) --silent lint-node; else echo "SKIPPED ESLint and tsc: install Node.js 20.19 or later with npm"; fi
	@if $(HAS_PYTHON); then $(MAKE) --silent lint-python; else echo "SKIPPED ruff and mypy: install Python 3.11 or later with venv"; fi

lint-node: $(CLIENTS)
	$(NPM_BIN)/eslint --config tests/clients/eslint.config.mjs .
	$(NPM_BIN)/tsc -p tests/clients
	$(NPM_BIN)/tsc -p internal/api/console

lint-python: $(VENV)/installed
	$(VENV)/bin/ruff check --no-cache --config tests/clients/ruff.toml .
	$(VENV)/bin/ruff format --no-cache --config tests/clients/ruff.toml --check $(PYTHON_SOURCES) tests/clients
	$(VENV)/bin/mypy --strict --cache-dir $(VENV)/mypy-cache $(PYTHON_SOURCES)

# go test fuzzes one package at a time, and each has one target. By default it may spend the whole minute on shrinking one input.
FUZZTIME ?= 1m
fuzz:
	for file in $$(git ls-files '*/fuzz_test.go'); do go test -run='^$$' -fuzz=. -fuzztime=$(FUZZTIME) -fuzzminimizetime=2s ./$$(dirname $$file) || exit; done

SEED ?= 1
SEEDS ?= 100000
# A run of two whole members costs far more than one of the core alone.
MEMBER_SEEDS ?= 2000
simulate:
	cd tests/simulation && go test -v -run='^TestSimulation$$' -timeout=0 -seed=$(SEED) -seeds=$(SEEDS)
	cd tests/simulation/groups && go test -v -run='^TestSimulation$$' -timeout=0 -seed=$(SEED) -seeds=$(SEEDS)
	cd tests/members && go test -v -run='^TestSimulation$$' -timeout=0 -seed=$(SEED) -seeds=$(MEMBER_SEEDS)

FAULTS ?= 200
chaos:
	cd tests/chaos && go test -v -run='^TestChaos$$' -timeout=0 -parallel=3 -faults=$(FAULTS) -seed=$(SEED)

# Passes only if the run fails on every backend.
chaos-unfenced:
	cd tests/chaos && test 3 = "$$(go test -v -run='^TestChaos$$' -timeout=0 -parallel=3 -faults=24 -unfenced | tee /dev/stderr | grep -c -e '--- FAIL: TestChaos/')"

# With CI=true a missing program fails a benchmark, and does not skip it.
BENCH ?= .
bench: clients
	CI=true go test -run='^$$' -bench='$(BENCH)' -benchtime=1x -timeout=0 ./tests/bench

clients:
	@if command -v npm >/dev/null; then $(MAKE) --silent $(CLIENTS); fi
	@if $(HAS_PYTHON); then $(MAKE) --silent $(VENV)/installed; fi

$(CLIENTS): tests/clients/package-lock.json
	cd tests/clients && npm ci --ignore-scripts --no-audit --no-fund

$(VENV)/installed: tests/clients/requirements.txt tests/clients/requirements-client.txt
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check $(addprefix --requirement ,$^)
	touch $@

# Installed on its own, so that its dependencies stay out of go.mod. Compiling it takes minutes.
$(GOLANGCI):
ifneq ($(shell command -v micromamba),)
	micromamba create --quiet --yes --prefix $(abspath $(GOLANGCI_DIR)) --channel conda-forge golangci-lint=$(GOLANGCI_VERSION)
else
	GOBIN=$(abspath $(dir $@)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION)
endif

clean:
	rm -rf bin dist .tools clients/typescript/dist clients/typescript/node_modules tests/clients/node_modules $(VENV)
