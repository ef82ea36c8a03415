GOLANGCI_VERSION := v2.15.0
GOLANGCI := .tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
CLIENTS := tests/clients/node_modules/.package-lock.json

# Further flags for go test, such as -race.
TESTFLAGS ?=

.PHONY: build dev test lint bench clients clean

build:
	go build -o bin/dispatcher ./cmd/dispatcher

dev: build
	bin/dispatcher dev

# Go's test cache cannot see that the binary under test has changed, hence -count=1.
# go test hides the reasons for skips, so they are repeated here.
test: clients
	go test -count=1 -parallel=4 -timeout=12m $(TESTFLAGS) ./...
	@command -v npm >/dev/null || echo "SKIPPED the tests with Foundry, ethers, viem and the Hiero SDK: install Node.js 20 or later with npm, then run make test again"
	@test -n "$$MIRROR_OPENAPI" || echo "SKIPPED the check of the local mirror against its specification: set MIRROR_OPENAPI to the path of the Hiero Mirror Node's openapi.yaml (0.154.0)"

lint: $(GOLANGCI)
	$(GOLANGCI) run
	go vet ./...

bench: clients
	go test -run='^$$' -bench=. -benchtime=1x -timeout=30m -p=1 ./tests/bench ./storage/jetstream

clients:
	@if command -v npm >/dev/null; then $(MAKE) --silent $(CLIENTS); fi

$(CLIENTS): tests/clients/package-lock.json
	cd tests/clients && npm ci --ignore-scripts --no-audit --no-fund

# Installed on its own, so that its dependencies stay out of go.mod.
$(GOLANGCI):
	GOBIN=$(abspath $(dir $@)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

clean:
	rm -rf bin .tools tests/clients/node_modules
