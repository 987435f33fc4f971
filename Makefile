# PKG narrows test and lint to some packages. PG_BIN picks the folder of PostgreSQL's programs.
PKG ?= ./...
TESTFLAGS ?=
BENCHFLAGS ?=

LINT_VERSION := v2.16.0
LINT := bin/golangci-lint-$(LINT_VERSION)/golangci-lint

.PHONY: test lint bench programs

# Nothing is taken from the cache of results, which does not know the server's version.
test: programs
	TABLERELAY_REQUIRE_POSTGRES=1 go test -race -count=1 $(TESTFLAGS) $(PKG)

lint: $(LINT)
	@unformatted=$$(go list -f '{{.Dir}}' $(PKG) | while read -r dir; do gofmt -l "$$dir"/*.go; done); \
	if [ -n "$$unformatted" ]; then echo "run gofmt -w on:"; echo "$$unformatted"; exit 1; fi
	go vet $(PKG)
	$(LINT) run $(PKG)

bench:
	@.ci/install-programs postgres
	go run ./internal/bench $(BENCHFLAGS)

programs:
	@.ci/install-programs postgres pgbouncer chromium

$(LINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
