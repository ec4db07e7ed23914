# `make bin/NAME` links c-tests/NAME.c (or .cpp) with Unthread, and
# `make bin/NAME-pthread` with glibc's threads.

CFLAGS ?= -g -O1
CXXFLAGS ?= -g -O1
PROGRAM_FLAGS := -Wall -Wextra -Werror -Iinclude
LINK_UNTHREAD := -Lbin -Wl,-rpath,'$$ORIGIN',--no-as-needed -lunthread
PROGRAM_HEADERS := $(wildcard c-tests/*.h include/*.h)

bin/%-pthread: c-tests/%.c $(PROGRAM_HEADERS) | bin
	$(CC) $(PROGRAM_FLAGS) $(CFLAGS) $< -o $@ -pthread

bin/%-pthread: c-tests/%.cpp $(PROGRAM_HEADERS) | bin
	$(CXX) -std=c++20 $(PROGRAM_FLAGS) $(CXXFLAGS) $< -o $@ -pthread

bin/%: c-tests/%.c $(PROGRAM_HEADERS) | all
	$(CC) $(PROGRAM_FLAGS) $(CFLAGS) $< -o $@ $(LINK_UNTHREAD)

bin/%: c-tests/%.cpp $(PROGRAM_HEADERS) | all
	$(CXX) -std=c++20 $(PROGRAM_FLAGS) $(CXXFLAGS) $< -o $@ $(LINK_UNTHREAD)
