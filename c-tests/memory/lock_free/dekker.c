/* Dekker's lock, which needs seq_cst. */
#include "weaken.h"

#define READS NEEDED(1, seq_cst, acquire)
#define WRITES NEEDED(1, seq_cst, release)

static atomic_int wants[2], turn, inside;

static void visit(int me) {
    STORE(wants[me], 1, WRITES);
    while (LOAD(wants[1 - me], READS)) {
        if (LOAD(turn, READS) == me) continue;
        STORE(wants[me], 0, WRITES);
        while (LOAD(turn, READS) != me) {}
        STORE(wants[me], 1, WRITES);
    }
    assert(atomic_fetch_add_explicit(&inside, 1, RELAXED) == 0);
    atomic_fetch_sub_explicit(&inside, 1, RELAXED);
    STORE(turn, 1 - me, WRITES);
    STORE(wants[me], 0, WRITES);
}

static void first(void) { visit(0); }
static void second(void) { visit(1); }

int main(void) { TOGETHER(first, second); }
