# Tests, lints and benchmarks. docs/testing.md describes them.

C_TESTS := $(CARGO) test -p c-tests
LINTERS := $(CARGO_TARGET_DIR)/linters

.PHONY: demo packages test unthread-fuzz posixtestsuite test-cargo-install test-glibc
.PHONY: test-slurm test-suites lint bench

demo: all
	@mk/demo.sh

packages:
	@mk/packages.sh

test: all packages
	$(CARGO) test --workspace --no-fail-fast -- --skip cargo_install
	python3 posixtestsuite/run.py

unthread-fuzz: export UNTHREAD_ITER ?= 10000
unthread-fuzz: all
	$(C_TESTS) --test threads further_seeds

posixtestsuite: all packages
	python3 posixtestsuite/run.py

# Apart from `test`, because it builds the last commit all over again.
test-cargo-install: all packages
	$(CARGO) test --workspace --test install cargo_install

test-glibc: all
	mk/newer-glibc.sh

test-slurm: all
	mk/slurm.sh

# SUITES is where the other projects are built. SUITE_ARGS go to suites/run.py.
SUITES ?= $(CARGO_TARGET_DIR)/suites
test-suites: all packages
	$(MAKE) -C suites SUITES=$(abspath $(SUITES))
	python3 suites/run.py --built $(SUITES) $(SUITE_ARGS)

$(LINTERS)/bin/mypy: mk/linters.txt | packages
	python3 -m venv $(LINTERS)
	$(LINTERS)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

lint: $(LINTERS)/bin/mypy library
	mk/layers.sh $(LIBRARY_DIR)/libunthread.so
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	$(CARGO) clippy -p unthread --features standalone --profile $(LIBRARY_PROFILE) -- -D warnings
	$(LINTERS)/bin/ruff format --check
	$(LINTERS)/bin/ruff check
	for directory in bench posixtestsuite suites unthread-fuzz/src/explain/debugger; do $(LINTERS)/bin/mypy --strict $$directory || exit; done
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck

# BENCH names modules in bench/; the default is all of them.
bench: all packages
	SUITES=$(abspath $(SUITES)) python3 bench/run.py $(BENCH)
