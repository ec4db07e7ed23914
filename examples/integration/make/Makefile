CFLAGS = -g -pthread
VPATH = ../..

.PHONY: check
check: counter
	unthread fuzz -n 10000 -- ./counter
