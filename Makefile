# PKG narrows test, lint and cross to some packages. PG_BIN picks the folder of PostgreSQL's programs.
PKG ?= ./...
TESTFLAGS ?=
BENCHFLAGS ?=
DURATION ?= 5m
TORTUREFLAGS ?=

LINT_VERSION := 2.16.0
LINT_HOME := $(CURDIR)/bin/golangci-lint-$(LINT_VERSION)
LINT := $(LINT_HOME)/bin/golangci-lint

# The race detector skips SQLite's translated C, which keeps its data outside Go's heap and would run ten times slower.
# The driver around it must not be skipped: the linker may take its copy of generic code, such as sync.Map's, for all.
# Tests, linters and the programs that tests build all use these flags, so that each package compiles once.
# The command's profile would compile them all again.
UNCHECKED := $(foreach package,sqlite/lib libc memory,'-gcflags=modernc.org/$(package)=-race=false -d=checkptr=0')
RACE := GORACE=atexit_sleep_ms=0 GOFLAGS="$$GOFLAGS -race -pgo=off $(UNCHECKED)"

.PHONY: test lint cross torture bench profile programs

# Nothing is taken from the cache of results, which does not know the server's version.
test: programs
	TABLERELAY_REQUIRE_POSTGRES=1 $(RACE) go test -vet=off -count=1 $(TESTFLAGS) $(PKG)

lint: $(LINT)
	@unformatted=$$(go list -f '{{.Dir}}' $(PKG) | while read -r dir; do gofmt -l "$$dir"/*.go; done); \
	if [ -n "$$unformatted" ]; then echo "run gofmt -w on:"; echo "$$unformatted"; exit 1; fi
	$(RACE) go vet $(PKG)
	$(RACE) $(LINT) run $(PKG)

# SEED starts a run at that episode. REPLAY repeats one episode until it fails.
torture:
	@.ci/install-programs postgres
	TABLERELAY_REQUIRE_POSTGRES=1 go test -v -count=1 -timeout 0 $(TESTFLAGS) ./internal/torture -duration $(DURATION) \
		$(if $(REPLAY),-seed $(REPLAY) -replay,$(if $(SEED),-seed $(SEED))) $(TORTUREFLAGS)

# Vet compiles the tests too, and the build links the command.
cross:
	@set -ex; for system in darwin/arm64 windows/amd64; do \
		export CGO_ENABLED=0 GOOS=$${system%/*} GOARCH=$${system#*/}; \
		go vet $(PKG); \
		go build -o /dev/null ./cmd/tablerelay; \
	done

bench:
	@.ci/install-programs postgres
	go run ./internal/bench $(BENCHFLAGS)

# The rows are those in which our own code is the bound, and none of the main table's. Naming the program, and
# trimming it, keep the builder's folders out of the profile.
PROFILED := go-rule,uuid-key-to-sqlite,text-key-sqlite,mixed-pg-sqlite,mixed-sqlite-pg,mixed-sqlite-sqlite,verify-pg-sqlite,verify-sqlite-pg
profile:
	@.ci/install-programs postgres
	rm -rf bin/profiles && mkdir -p bin/profiles
	go build -trimpath -o bin/bench ./internal/bench
	bin/bench -only $(PROFILED) -peers none -runs 1 -cpuprofile bin/profiles
	go tool pprof -proto -output cmd/tablerelay/default.pgo bin/bench bin/profiles/*.pprof

programs:
	@.ci/install-programs postgres pgbouncer chromium

# Building the linter takes minutes, so conda-forge's build is used where it can be had.
$(LINT):
	micromamba create -qy -p "$(LINT_HOME)" -c conda-forge golangci-lint=$(LINT_VERSION) 2>/dev/null || \
		GOBIN="$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)
