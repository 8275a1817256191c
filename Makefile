GO ?= go
GOLANGCI_LINT ?= golangci-lint

# Packages with assembly, and the tests that drive them.
TWINS = ./kernels/... ./runtime/internal/... ./testsuite/collective

.PHONY: test generate fresh lint vet bench bench-peers

test:
	$(GO) test ./...
	$(GO) test -race -short ./runtime/... ./tools/... ./testsuite/...
	$(GO) test -tags purego -short $(TWINS)
	$(GO) -C gen test ./...

generate:
	$(GO) -C gen run .

# Fails if a generated file is out of date.
fresh:
	$(GO) -C gen run . -check

vet:
	$(GO) vet ./...
	$(GO) vet -tags purego ./...
	GOARCH=arm64 $(GO) vet ./...
	$(GO) -C gen vet ./...

lint: vet
	$(GOLANGCI_LINT) run ./...
	cd gen && $(GOLANGCI_LINT) run ./...

bench:
	$(GO) test -p 1 -run '^$$' -bench . ./...

# Pass flags in ARGS; `make bench-peers ARGS=-h` lists them.
bench-peers:
	$(GO) run ./tools/peers $(ARGS)
