/* A third thread's store ends a release sequence; its read-modify-write would not. */
#include <stdatomic.h>

#include "../together.h"

atomic_int stage;
int data;

static void publish(void) {
    data = 42; /* races */
    atomic_store_explicit(&stage, 1, memory_order_release);
}

static void advance(void) {
    while (atomic_load_explicit(&stage, memory_order_relaxed) != 1) {}
    BROKEN_OR_FIXED(atomic_store_explicit(&stage, 2, memory_order_relaxed),
                    atomic_exchange_explicit(&stage, 2, memory_order_relaxed));
}

static void receive(void) {
    while (atomic_load_explicit(&stage, memory_order_relaxed) != 2) {}
    if (atomic_load_explicit(&stage, memory_order_acquire)) sink = data; /* races */
}

int main(void) { TOGETHER(publish, advance, receive); }
