/* The reader of a sequence lock gives up after six tries and uses what it has. A write must land
 * inside each of the six, and inside the last between its two words. */
#include <stdatomic.h>

#include "common.h"

enum { TRIES = 6, WRITES = 8 };

static atomic_int sequence, low, high, work;

static void *write_pairs(void *arg) {
    for (int i = 1; i <= WRITES; i++) {
        for (int j = 0; j < 10; j++) work++;
        sequence++;
        low = high = i;
        sequence++;
    }
    return arg;
}

static void *read_pair(void *arg) {
    int is_torn = 0;
    for (int try = 0; try < TRIES; try++) {
        int before = sequence;
        if (before % 2) return arg;
        int first = low;
        is_torn = first != high;
        if (sequence == before) return arg;
    }
#ifdef FIXED
    is_torn = 0;
#endif
    assert(!is_torn);
    return arg;
}

int main(void) {
    run_threads(1, write_pairs, read_pair);
}
