/* Each thread has its own exceptions in flight, and pthread_exit unwinds C++ frames.

BEGIN_TEST_SPEC
["inner caught outer thread_local joined"]
END_TEST_SPEC
*/
#include "test.h"

#include <cxxabi.h>
#include <exception>

struct Speaker {
    const char *word;
    ~Speaker() {
        sched_yield();
        printf("%s ", word);
    }
};

struct SwitchesWhileUnwinding {
    ~SwitchesWhileUnwinding() {
        sched_yield();
        assert(std::uncaught_exceptions() == 1);
    }
};

static void *throw_own_letter(void *letter) {
    try {
        try {
            SwitchesWhileUnwinding guard;
            throw *static_cast<char *>(letter);
        } catch (...) {
            sched_yield();
            throw;
        }
    } catch (char caught) {
        assert(caught == *static_cast<char *>(letter) && std::uncaught_exceptions() == 0);
    }
    return nullptr;
}

static void *exit_from_within(void *result) {
    thread_local Speaker last{"thread_local"};
    Speaker outer{"outer"};
    try {
        Speaker inner{"inner"};
        pthread_exit(result);
    } catch (abi::__forced_unwind &) {
        printf("caught ");
        throw;
    }
}

int main() {
    for_each_letter("abc", throw_own_letter);
    printf("%s", static_cast<char *>(join(spawn(exit_from_within, "joined"))));
}
