CXXFLAGS = -g -pthread
LDLIBS = -lboost_unit_test_framework

.PHONY: check
check: account_test
	unthread test account_test
