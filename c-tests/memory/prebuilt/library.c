/* Built without instrumentation. On x86-64 its acquire loads and release stores are ordinary moves. */
#include <sched.h>
#include <stdatomic.h>

void spin_lock(atomic_int *lock) {
    while (atomic_exchange_explicit(lock, 1, memory_order_acquire)) sched_yield();
}

void set_flag(atomic_int *flag, int value) { atomic_store_explicit(flag, value, memory_order_release); }

int get_flag(atomic_int *flag) { return atomic_load_explicit(flag, memory_order_acquire); }

/* Reads the flag often enough for its probe to be muted. */
void await_flag(atomic_int *flag) {
    for (;;) {
        for (int round = 0; round < 1000; round++) {
            if (atomic_load_explicit(flag, memory_order_acquire)) return;
        }
        sched_yield();
    }
}

void set_flags(atomic_int *flags, int count) {
    for (int i = 0; i < count; i++) atomic_store_explicit(&flags[i], 1, memory_order_release);
}
