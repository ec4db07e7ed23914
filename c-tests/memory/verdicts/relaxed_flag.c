/* Data is published by a relaxed store. */
#include <stdatomic.h>

#include "../together.h"

atomic_int ready;
int data;

static void publish(void) {
    data = 42; /* races */
    atomic_store_explicit(&ready, 1, BROKEN_OR_FIXED(memory_order_relaxed, memory_order_release));
}

static void receive(void) {
    while (!atomic_load_explicit(&ready, memory_order_acquire)) {}
    sink = data; /* races */
}

int main(void) { TOGETHER(publish, receive); }
