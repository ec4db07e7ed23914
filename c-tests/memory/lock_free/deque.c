/* The Chase-Lev deque, with the orders of Le et al., "Correct and Efficient Work-Stealing for Weak
 * Memory Models". Every item must be taken exactly once. */
#include "weaken.h"

enum { ITEMS = 3, NONE = -1 };

static atomic_int top, bottom, slots[ITEMS], taken[ITEMS + 1];

static int advance_top(int from) {
    return atomic_compare_exchange_strong_explicit(&top, &from, from + 1, memory_order_seq_cst, RELAXED);
}

static void push(int item) {
    int b = LOAD(bottom, RELAXED);
    STORE(slots[b], item, RELAXED);
    atomic_thread_fence(NEEDED(1, release, relaxed));
    STORE(bottom, b + 1, RELAXED);
}

static int take(void) {
    int b = LOAD(bottom, RELAXED) - 1;
    STORE(bottom, b, RELAXED);
    atomic_thread_fence(NEEDED(2, seq_cst, acq_rel));
    int t = LOAD(top, RELAXED);
    if (t < b) return LOAD(slots[b], RELAXED);
    int item = t == b && advance_top(t) ? LOAD(slots[b], RELAXED) : NONE;
    STORE(bottom, b + 1, RELAXED);
    return item;
}

static int steal(void) {
    int t = LOAD(top, memory_order_acquire);
    atomic_thread_fence(NEEDED(3, seq_cst, acq_rel));
    if (t >= LOAD(bottom, NEEDED(4, acquire, relaxed))) return NONE;
    int item = LOAD(slots[t], RELAXED);
    return advance_top(t) ? item : NONE;
}

static int count(int item) {
    if (item != NONE) atomic_fetch_add_explicit(&taken[item], 1, RELAXED);
    return item != NONE;
}

static void owner(void) {
    for (int item = 1; item <= ITEMS; item++) push(item);
    while (count(take())) {}
}

static void thief(void) {
    for (int attempt = 0; attempt < ITEMS; attempt++) count(steal());
}

int main(void) {
    TOGETHER(owner, thief);
    for (int item = 1; item <= ITEMS; item++) assert(taken[item] == 1);
}
