# The targets for a release. docs/releasing.md explains them.

DIST ?= tools/dist

.PHONY: compat dist test-release

# Lists the changes since BASE to what is promised to users, and fails on a breaking one.
compat:
	@$(GO) -C gen run ./cmd/compat -base '$(BASE)'

# Builds the archives, the wheel and their checksums into DIST.
dist:
	GO='$(GO)' tools/dist.sh '$(VERSION)' '$(DIST)' "$(PYTHON_ENV)/bin/python3"

# Installs goccl in each way, and runs it. Pass go test's flags in ARGS.
test-release:
	$(GO) test -tags release -count=1 -timeout 30m $(ARGS) ./testsuite/release
