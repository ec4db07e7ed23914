/* A reader of a snapshot has four fallbacks, each taken only if the one before met a writer at a
 * moment of its own. The last is wrong. Every stage is rare, but shows in the code that runs next. */
#include "common.h"

enum { ROUNDS = 6, PHASES = 5 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int ticks;

static void *write_rounds(void *arg) {
    for (int i = 0; i < ROUNDS * PHASES; i++) LOCKED(&lock, ticks++);
    return arg;
}

static void *read_snapshot(void *arg) {
    int seen;
    LOCKED(&lock, seen = ticks);
    if (seen != PHASES - 1) return arg;
    LOCKED(&lock, seen = ticks);
    if (seen != 2 * PHASES) return arg;
    LOCKED(&lock, seen = ticks);
    if (seen != 3 * PHASES - 1) return arg;
    LOCKED(&lock, seen = ticks);
    if (seen != 4 * PHASES) return arg;
    LOCKED(&lock, seen = ticks);
#ifndef FIXED
    assert(seen != 5 * PHASES - 1);
#endif
    return arg;
}

int main(void) {
    run_threads(1, write_rounds, read_snapshot);
}
