/* A race on a statistic. With an argument, the program also checks that no update was lost. */
#include "together.h"

volatile int statistic;

static inline __attribute__((always_inline)) void bump(void) { statistic = statistic + 1; }
static __attribute__((noinline)) void count_request(void) { bump(); }
static void serve(void) { count_request(); }

int main(int argc, char **argv) {
    (void)argv;
    TOGETHER(serve, serve);
    assert(argc == 1 || statistic == 2);
}

#ifdef SUPPRESSIONS
const char *__tsan_default_suppressions(void) { return SUPPRESSIONS; }
#endif
