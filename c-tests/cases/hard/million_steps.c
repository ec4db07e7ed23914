/* A table moves once in a run of a million steps, and has no buckets for one moment while it does. */
#include "common.h"

enum { INSERTS = 250000, MOVE_AT = 200000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int buckets = 16, entries;

static void *fill(void *arg) {
    for (int i = 0; i < INSERTS; i++) {
        LOCKED(&lock, entries++);
        chores(1);
        if (i != MOVE_AT) continue;
#ifndef FIXED
        LOCKED(&lock, buckets = 0);
#endif
        LOCKED(&lock, buckets = 32);
    }
    return arg;
}

static void *report(void *arg) {
    LOCKED(&lock, assert(buckets > 0));
    return arg;
}

int main(void) {
    run_threads(1, fill, report);
}
