CXXFLAGS = -g -pthread
# For Catch2 3, these are -lCatch2Main -lCatch2.
LDLIBS = -lCatch2WithMain

.PHONY: check
check: account_test
	unthread test account_test
