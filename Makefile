# `make` leaves the commands and the libraries in bin/. `make QUICK=1` builds
# them faster and without optimisation. The other targets are under mk/.

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SUFFIXES:

CARGO ?= cargo
CARGO_TARGET_DIR ?= target
SONAME := libunthread.so.0

include mk/build.mk
include mk/programs.mk
include mk/check.mk
include mk/install.mk

.PHONY: clean
clean:
	rm -rf bin dist $(CARGO_TARGET_DIR)
