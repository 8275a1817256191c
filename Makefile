GO ?= go
GOLANGCI_LINT ?= golangci-lint

# Packages with assembly, and the tests that drive them.
PUREGO = ./kernels/... ./runtime/internal/... ./testsuite/collective ./testsuite/conformance

PORTABLE = ./testsuite/platform ./runtime/ccl ./runtime/ccltest ./runtime/internal/control/... ./runtime/internal/transport/... ./runtime/internal/bootstrap \
	./runtime/internal/observe/statusserver ./testsuite/conformance ./testsuite/network

# Slow packages that start no goroutine, where the race detector would find nothing.
SERIAL = /(algo|consensus|simulation|sim|simcmd)$$

# What `make test` passes to go test. See docs/testing.md.
TEST_FLAGS ?= -short

# Where `make c` builds the C library, and where `make install` puts it.
BUILD ?= bindings/c/build
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
VERSION = $(shell awk '/^.define GOCCL_(MAJOR|MINOR|PATCH) / { printf "%s%s", dot, $$3; dot = "." }' bindings/c/goccl_spec.h)
# The number changes only if a program that was linked before would break.
SONAME = libgoccl.so.0

# A folder whose bin has PyTorch, ruff and mypy. This one is installed from conda-forge when first needed.
PYTHON_ENV ?= $$($(GO) run ./testsuite/internal/pyenv)

.PHONY: c install test test-race test-purego test-portable test-neon test-arm64 test-full soak interop chaos generate fresh lint lint-python vet spec-diff bench bench-peers bench-torch bench-recovery bench-numpy device-kit

test:
	$(GO) test $(TEST_FLAGS) ./...
	$(GO) -C gen test -count=1 ./...

RACE ?= $$($(GO) list ./runtime/... ./tools/... ./testsuite/... | grep -Ev '$(SERIAL)')
test-race:
	$(GO) test -race -short $(RACE)

test-purego:
	$(GO) test -tags purego -short $(PUREGO)

# The NEON kernels, on an emulated CPU that has nothing beyond ARMv8.0. On Debian, install qemu-user.
NEON_FLAGS ?= -short -rapid.checks 20
test-neon:
	GOARCH=arm64 CGO_ENABLED=0 $(GO) test -exec 'qemu-aarch64 -cpu cortex-a53' ./kernels $(NEON_FLAGS)

# It needs the kernel to start arm64 programs under qemu. On Debian, install qemu-user-static, binfmt-support,
# gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and libc6:arm64.
test-arm64:
	GOARCH=arm64 CC=aarch64-linux-gnu-gcc $(GO) test -short -timeout 1h ./...

# The code that macOS and Windows use, on Linux. The skipped tests meet without a secret or an address.
test-portable:
	$(GO) test -tags portable -short -skip 'TableAcrossProcesses|ProgramAcrossProcesses|WronglyOnItsOwnHost/nothing|DoNotBelong/no_secret' $(PORTABLE)

test-full: TEST_FLAGS =
test-full: test test-race test-purego test-portable

# Random collectives on 8 processes, over shared memory and TCP. It fails if anything leaks.
SOAK ?= 10m
soak:
	$(GO) test -count=1 -timeout 0 -v -run TestSoak ./testsuite/conformance -soak $(SOAK) -seed $(SEED)

c:
	CGO_ENABLED=1 $(GO) build -buildmode=c-shared -trimpath -buildvcs=false -o '$(BUILD)/$(SONAME)' \
		-ldflags="-extldflags \"-Wl,-soname,$(SONAME) '-Wl,--version-script=$(CURDIR)/bindings/c/exports.map'\"" ./bindings/c
	rm -f '$(BUILD)/$(basename $(SONAME)).h'
	ln -sf $(SONAME) '$(BUILD)/libgoccl.so'

install: c
	install -D -t '$(DESTDIR)$(LIBDIR)' '$(BUILD)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libgoccl.so'
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include' bindings/c/goccl.h bindings/c/goccl_spec.h
	install -d '$(DESTDIR)$(LIBDIR)/pkgconfig'
	sed -e 's|@PREFIX@|$(abspath $(PREFIX))|' -e 's|@LIBDIR@|$(abspath $(LIBDIR))|' -e 's|@VERSION@|$(VERSION)|' \
		bindings/c/goccl.pc.in > '$(DESTDIR)$(LIBDIR)/pkgconfig/goccl.pc'

# Runs jobs under the real launchers, and tests the Python package and the real NCCL. It needs root,
# apt-get, and micromamba, mamba or conda. Pass go test's flags in ARGS.
interop:
	REQUIRE_NAMESPACES=1 $(GO) test -tags interop -count=1 -timeout 15m $(ARGS) ./testsuite/interop

# Kills and stops ranks, suspends the job, and resets and cuts its connections, at random moments.
# SEED replays the victims and calls of a failure.
KILLS ?= 1000
FAULTS ?= 200
SEED ?= 0
chaos:
	$(GO) test -count=1 -timeout 1h -v -run TestChaos ./testsuite/recovery -kills $(KILLS) -faults $(FAULTS) -seed $(SEED)

generate:
	$(GO) -C gen run .

# Fails if a generated file is out of date.
fresh:
	$(GO) -C gen run . -check

vet:
	$(GO) vet -tags interop,release ./...
	$(GO) vet -tags purego ./...
	GOARCH=arm64 $(GO) vet ./...
	for os in darwin windows; do GOOS=$$os $(GO) vet ./... || exit; done
	$(GO) -C gen vet ./...

lint: vet lint-python
	$(GO) -C gen run ./cmd/speclint
	$(GOLANGCI_LINT) run ./...
	cd gen && $(GOLANGCI_LINT) run ./...

lint-python:
	bin="$(PYTHON_ENV)/bin" && "$$bin/ruff" check --no-cache . && "$$bin/ruff" format --no-cache --check . && \
		cd bindings/python && "$$bin/mypy"

# Prints the spec's changes since BASE as Markdown, and fails on a breaking one.
spec-diff:
	@$(GO) -C gen run ./cmd/specdiff -base '$(BASE)'

bench:
	$(GO) test -p 1 -run '^$$' -bench . ./...

# Pass flags in ARGS; `make bench-peers ARGS=-h` lists them. Without any, it prints the whole matrix and redraws the README's chart.
bench-peers:
	$(GO) run ./testsuite/peers $(or $(ARGS),--matrix all --svg docs/peers.svg)

# Installs the Python package for a benchmark, and leaves the folder of Python's programs in the shell's $bin.
WITH_PACKAGE = bin="$(PYTHON_ENV)/bin" && export PYTHONPATH='$(abspath $(BUILD))/python' OMP_NUM_THREADS=1 && \
	"$$bin/pip" install --quiet --no-index --no-build-isolation --upgrade --target "$$PYTHONPATH" ./bindings/python
RANKS ?= 2

# Compares the PyTorch backend with Gloo, on loopback. ARGS='--only pipeline ddp' selects rows. Without ARGS, bench-numpy follows.
bench-torch:
	$(WITH_PACKAGE) && GLOO_SOCKET_IFNAME=lo \
		"$$bin/torchrun" --master-addr 127.0.0.1 --nproc-per-node $(RANKS) testsuite/python/bench.py $(ARGS)
	$(if $(ARGS),,$(MAKE) bench-numpy)

# Times the recovery of DDP from the loss of a rank, on loopback, beside Gloo's reconfigure and torchrun's restart.
bench-recovery:
	$(GO) build -o '$(BUILD)/goccl' ./tools/goccl
	$(WITH_PACKAGE) && "$$bin/python" testsuite/python/bench_recovery.py --goccl '$(BUILD)/goccl' $(ARGS)

# Compares the NumPy API with mpi4py on Open MPI. With `-m mpi4py`, an exception on one rank ends the others.
bench-numpy:
	$(WITH_PACKAGE) && "$$bin/mpiexec" --allow-run-as-root --map-by :OVERSUBSCRIBE --mca pml ob1 --mca btl self,sm -n $(RANKS) \
		"$$bin/python" -m mpi4py testsuite/python/bench_numpy.py $(ARGS)

# Packs prebuilt tests and benchmarks for a machine with a GPU or many cores. See docs/testing.md.
KIT ?= tools/dist/goccl-device-kit.tar.gz
KIT_MPIS ?= openmpi,mpich,intelmpi
device-kit:
	GO='$(GO)' testsuite/kit/pack.sh '$(KIT)' '$(KIT_MPIS)' "$(PYTHON_ENV)/bin/python3"

-include tools/release.mk
