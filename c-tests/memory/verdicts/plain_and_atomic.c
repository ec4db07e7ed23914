/* One thread updates a counter atomically and another just reads it. */
#include "../together.h"

long hits;

static void count(void) {
    __sync_fetch_and_add(&hits, 1); /* races */
}

static void show(void) {
    sink = BROKEN_OR_FIXED(hits, __atomic_load_n(&hits, __ATOMIC_RELAXED)); /* races */
}

int main(void) { TOGETHER(count, show); }
