# The commands and the libraries. Cargo knows what is stale, so it always runs.

ifdef QUICK
DRIVER_PROFILE := dev
DRIVER_DIR := $(CARGO_TARGET_DIR)/debug
LIBRARY_PROFILE := library-quick
else
DRIVER_PROFILE := release
DRIVER_DIR := $(CARGO_TARGET_DIR)/release
LIBRARY_PROFILE := library
endif
LIBRARY_DIR := $(CARGO_TARGET_DIR)/$(LIBRARY_PROFILE)

# The driver then looks for the library beside itself: see unthread-fuzz/build.rs.
export UNTHREAD_UNBUNDLED := true

# Copies $1 to $2 when they differ. The rename lets a running test keep the old file.
publish = cmp -s $1 $2 || { cp $1 $2.new && mv -f $2.new $2; }

.PHONY: all driver library
all: driver library

driver: | bin
	$(CARGO) build --profile $(DRIVER_PROFILE) -p unthread-fuzz
	@$(call publish,$(DRIVER_DIR)/unthread,bin/unthread)
	@$(call publish,$(DRIVER_DIR)/unthread-fuzz,bin/unthread-fuzz)

library: | bin/$(SONAME) bin/tsan/libtsan.so.2 bin/include/unthread.h
	$(CARGO) build --profile $(LIBRARY_PROFILE) -p unthread --features standalone
	@mk/prelink.sh $(LIBRARY_DIR)/libunthread.so $(LIBRARY_DIR)/libunthread.a $(LIBRARY_DIR)/prelinked.a
	@$(call publish,$(LIBRARY_DIR)/libunthread.so,bin/libunthread.so)
	@$(call publish,$(LIBRARY_DIR)/prelinked.a,bin/libunthread.a)

bin:
	@mkdir -p bin

bin/$(SONAME): | bin
	@ln -sfn libunthread.so $@

# A link, not a copy: the loader then sees one library under both names.
bin/tsan/libtsan.so.2:
	@mkdir -p $(@D)
	@ln -sfn ../libunthread.so $@

bin/include/unthread.h:
	@mkdir -p $(@D)
	@ln -sfn ../../include/unthread.h $@
