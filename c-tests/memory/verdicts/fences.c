/* Data is published between fences, but the reader's is missing. */
#include <stdatomic.h>

#include "../together.h"

atomic_int ready;
int data;

static void publish(void) {
    data = 42; /* races */
    atomic_thread_fence(memory_order_release);
    atomic_store_explicit(&ready, 1, memory_order_relaxed);
}

static void receive(void) {
    while (!atomic_load_explicit(&ready, memory_order_relaxed)) {}
    IF_FIXED(atomic_thread_fence(memory_order_acquire));
    sink = data; /* races */
}

int main(void) { TOGETHER(publish, receive); }
