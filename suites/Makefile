# Fetches and builds the threaded tests of other projects in $(SUITES), with nothing of Unthread in them.
# It needs no root: Debian's binary packages are unpacked there, not installed.

SUITES ?= ../target/suites
OUT := $(abspath $(SUITES))
DEBIAN_SOURCE := $(abspath ../mk/debian-source.sh)
PACKAGES := libglib2.0-tests libpython3.11-testsuite python3.11-minimal libpython3.11-minimal libpython3.11-stdlib
PACKAGES += libgmock-dev libfmt-dev libbenchmark-dev libbenchmark1debian
CROSSBEAM_VERSION := 0.5.17
LIBRARIES := $(OUT)/root/usr/lib/$(shell $(CXX) -print-multiarch)

PYTHON := $(OUT)/root/usr/bin/python3.11
PYTHON_LIBRARY := $(OUT)/root/usr/lib/python3.11
PYTHON_TESTS := test_thread test_threading test_threading_local test_threadedtempfile test_threadsignals test_queue
LEVELDB_TESTS := db/db_test db/skiplist_test util/env_test
SPDLOG_TESTS := test_async test_mpmc_q test_errors test_misc test_backtrace utils
CXXFLAGS := -std=c++14 -g1 -w -pthread -I$(OUT)/root/usr/include
LEVELDB_FLAGS := -DLEVELDB_PLATFORM_POSIX -DHAVE_FDATASYNC -DHAVE_O_CLOEXEC -I$(OUT)/leveldb -I$(OUT)/leveldb/include
SPDLOG_FLAGS := -DSPDLOG_COMPILED_LIB -DSPDLOG_FMT_EXTERNAL -DFMT_HEADER_ONLY -I$(OUT)/spdlog/include

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all
all: $(OUT)/cpython/CTestTestfile.cmake $(LEVELDB_TESTS:%=$(OUT)/leveldb/%) $(OUT)/crossbeam-channel/built $(OUT)/spdlog/spdlog-utests

$(OUT)/root:
	mkdir -p $(OUT)/debs
	cd $(OUT)/debs && apt-get -qq -o APT::Sandbox::User="$$(id -un)" download $(PACKAGES)
	for package in $(OUT)/debs/*.deb; do dpkg -x $$package $@.partial || exit; done
	mv $@.partial $@

# CPython's tests get to `unthread test` as a list for CTest. The one doctest is no case of `unittest`.
$(OUT)/cpython/CTestTestfile.cmake: | $(OUT)/root
	mkdir -p $(@D)
	$(PYTHON) -m compileall -q -l $(PYTHON_LIBRARY) $(PYTHON_LIBRARY)/unittest $(PYTHON_LIBRARY)/test/support
	$(PYTHON) -m test --list-cases $(PYTHON_TESTS) > $(@D)/cases
	$(PYTHON) -m test --list-cases -m 'ThreadPool*' test_concurrent_futures >> $(@D)/cases
	sed -n 's|^test\.\(.*\)|add_test(\1 $(PYTHON) -m unittest &)|p' $(@D)/cases > $@

$(OUT)/%/CMakeLists.txt: | $(OUT)/root
	cp -RT "$$($(DEBIAN_SOURCE) $*)" $(@D)

$(OUT)/leveldb/libleveldb.a: | $(OUT)/leveldb/CMakeLists.txt
	cd $(@D) && $(CXX) $(CXXFLAGS) -O1 $(LEVELDB_FLAGS) -c \
	    $$(ls db/*.cc table/*.cc util/*.cc helpers/*/*.cc | grep -vE '_test|windows|leveldbutil') && $(AR) rc $@ *.o

$(LEVELDB_TESTS:%=$(OUT)/leveldb/%): %: $(OUT)/leveldb/libleveldb.a
	$(CXX) $(CXXFLAGS) $(LEVELDB_FLAGS) $*.cc $< -o $@ -L$(LIBRARIES) -Wl,-rpath,$(LIBRARIES) -lgmock -lgtest -lbenchmark

# One file, since each would compile the same headers again.
$(OUT)/spdlog/spdlog-utests: | $(OUT)/spdlog/CMakeLists.txt
	cd $(@D) && printf '#include "%s.cpp"\n' $(SPDLOG_TESTS:%=tests/%) > tests.cpp
	cd $(@D) && printf '#include "%s"\n' src/*.cpp > library.cpp
	cd $(@D) && $(CXX) $(CXXFLAGS) $(SPDLOG_FLAGS) tests.cpp library.cpp -o $@ -lCatch2WithMain

$(OUT)/crossbeam-channel/Cargo.toml:
	cargo info --quiet crossbeam-channel@$(CROSSBEAM_VERSION) > /dev/null
	mkdir -p $(@D)
	tar -xz -C $(@D) --strip-components 1 \
	    -f "$$(ls "$${CARGO_HOME:-$$HOME/.cargo}"/registry/cache/*/crossbeam-channel-$(CROSSBEAM_VERSION).crate | head -n 1)"
	echo '[workspace]' >> $@

$(OUT)/crossbeam-channel/built: $(OUT)/crossbeam-channel/Cargo.toml
	cd $(@D) && CARGO_TARGET_DIR=target cargo test --quiet --no-run --tests --config profile.dev.debug=1 --message-format json > $@
