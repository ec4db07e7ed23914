CXXFLAGS = -g -pthread

.PHONY: check
check: account_test
	unthread test account_test
