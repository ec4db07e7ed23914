/* A test-and-set lock whose exchange does not acquire. */
#include <stdatomic.h>

#include "../together.h"

atomic_int locked;
int counter;

static void add(void) {
    while (atomic_exchange_explicit(&locked, 1, BROKEN_OR_FIXED(memory_order_relaxed, memory_order_acquire))) {}
    counter++; /* races */
    atomic_store_explicit(&locked, 0, memory_order_release);
}

int main(void) { TOGETHER(add, add, add); }
