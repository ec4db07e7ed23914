CFLAGS = -g -pthread
VPATH = ../..

.PHONY: check
check: counter
	unthread test counter
