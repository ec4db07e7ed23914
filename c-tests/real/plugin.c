/* A library with thread-local variables, whose constructor has scheduling points while the loader is locked. */
#include <sched.h>

static __thread int counter = 7;
static __thread char zeros[64];

__attribute__((constructor)) static void load(void) { sched_yield(); }

int next(void) {
    int fresh = zeros[counter % 64]++;
    return fresh + counter++;
}
