# docs/testing.md explains each target and its options.

GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

# BROKER=kafka runs the suites against Apache Kafka; BOOTSTRAP=host:port against a running cluster.
BROKER ?= weir
BOOTSTRAP ?=
SUITES ?= ./...
RUN ?= .
COMPAT = cd compat-tests && COMPAT_WEIR="$(CURDIR)/bin/weir" COMPAT_BROKER="$(BROKER)" COMPAT_BOOTSTRAP="$(BOOTSTRAP)"

.PHONY: build install dist install-test test simulate fuzz lint compat compat-full compose-test bench race chaos sick-disks roll soak

build:
	CGO_ENABLED=0 go build -o bin/weir ./cmd/weir

install:
	CGO_ENABLED=0 go install ./cmd/weir

# VERSION=v1.2.3 names the release; otherwise git does.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	rm -rf dist
	packaging/dist dist $(PLATFORMS)

install-test:
	packaging/test-install

test:
	CGO_ENABLED=0 go test ./...

# The tests that run whole nodes, and clusters of them, in one process. The race detector needs a C compiler.
race:
	CGO_ENABLED=1 go test -race ./broker ./cluster ./cluster/etcd

# SEEDS=n runs n seeds, from FIRST on. SEED=n replays one and prints all that happens.
SEEDS ?= 2000
FIRST ?= 0
simulate:
	CGO_ENABLED=0 go test ./simulator -v -count=1 -timeout 0 $(if $(SEED),-run Nothing -seed $(SEED) -seeds 1 -story,-seed $(FIRST) -seeds $(SEEDS))

# Runs each Fuzz function whose file and name match RUN, for FUZZTIME, and stops at the first finding.
FUZZTIME ?= 10m
fuzz:
	grep -rEo --include='*_test.go' --exclude-dir=.cache '^func Fuzz[A-Za-z0-9_]+' . | grep -E '$(RUN)' | sort | while IFS=': ' read -r file _ name; do \
		(cd "$$(dirname "$$file")" && CGO_ENABLED=0 go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x .) || exit 1; \
	done

lint:
	CGO_ENABLED=0 $(GOLANGCI_LINT) run ./...
	cd compat-tests && CGO_ENABLED=0 $(GOLANGCI_LINT) run ./...
	cd compat-tests && go test -count=1 -tags lint ./programs

compat: build
	$(COMPAT) go run ./report -timeout 40m -run '$(RUN)' $(SUITES)

compat-full: build
	$(COMPAT) COMPAT_FULL=1 go run ./report -timeout 90m -run '$(RUN)' $(SUITES)

compose-test:
	cd compat-tests && go test -tags compose -count=1 -timeout 30m -v -run '$(RUN)' ./compose

# Unless BENCH gives other options, this measures everything and rewrites the page.
BENCH ?= -page ../docs/performance.md
bench: build
	$(COMPAT) go run ./bench $(BENCH)

# These four need root on Linux. CHAOS adds options; CHAOS=-help lists them.
RUN_CHAOS = $(COMPAT) go run ./chaos

chaos: build
	$(RUN_CHAOS) -duration 1h $(CHAOS) faults

sick-disks: build
	$(RUN_CHAOS) $(CHAOS) disks

# EARLIER is the commit to upgrade from.
EARLIER ?= 1667ed2
roll: build
	rm -rf .cache/earlier && mkdir -p .cache/earlier && git archive --output .cache/earlier/source.tar $(EARLIER)
	cd .cache/earlier && tar -xf source.tar && CGO_ENABLED=0 go build -buildvcs=false -o weir ./cmd/weir
	$(RUN_CHAOS) -earlier "$(CURDIR)/.cache/earlier/weir" $(CHAOS) roll

soak: build
	$(RUN_CHAOS) -duration 30m $(CHAOS) soak
