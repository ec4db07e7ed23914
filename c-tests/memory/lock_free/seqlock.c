/* A seqlock, as in Boehm, "Can Seqlocks Get Along with Programming Language Memory Models?" */
#include "weaken.h"

static atomic_uint sequence, left, right;

static void writer(void) {
    for (unsigned version = 1; version <= 2; version++) {
        STORE(sequence, 2 * version - 1, RELAXED);
        atomic_thread_fence(NEEDED(1, release, relaxed));
        STORE(left, version, RELAXED);
        STORE(right, version, RELAXED);
        STORE(sequence, 2 * version, NEEDED(2, release, relaxed));
    }
}

static void reader(void) {
    unsigned before, first, second;
    do {
        before = LOAD(sequence, NEEDED(3, acquire, relaxed));
        first = LOAD(left, RELAXED);
        second = LOAD(right, RELAXED);
        atomic_thread_fence(NEEDED(4, acquire, relaxed));
    } while (before % 2 || before != LOAD(sequence, RELAXED));
    assert(first == second);
}

int main(void) { TOGETHER(writer, reader); }
