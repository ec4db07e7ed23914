/* Passes data between threads through library.c. With -DFIXED each part is correct, and without it each has a race. */
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "../together.h"

void spin_lock(atomic_int *lock), set_flag(atomic_int *flag, int value), await_flag(atomic_int *flag);
void set_flags(atomic_int *flags, int count);
int get_flag(atomic_int *flag);

static int data;
static atomic_int flag, many[1000];

/* The data is written after its release, unless that is fixed. */
#define PUBLISH(release) BROKEN_OR_FIXED((release, data = 1), (data = 1, release))

static void count(void) { spin_lock(&flag), PUBLISH(set_flag(&flag, 0)); }
static void count_with_own_unlock(void) { spin_lock(&flag), PUBLISH(atomic_store(&flag, 0)); }

/* Inline assembly is not instrumented either. */
static int swap_flag(int value) {
    __asm__ volatile("xchg %0, %1" : "+r"(value), "+m"(flag) : : "memory");
    return value;
}
static void count_in_assembly(void) {
    while (swap_flag(1)) sched_yield();
    PUBLISH(swap_flag(0));
}

static void send(void) { PUBLISH(set_flag(&flag, 1)); }
static void send_instrumented(void) { PUBLISH(atomic_store_explicit(&flag, 1, memory_order_release)); }
static void send_after_computing(void) { set_flags(many, 1000), PUBLISH(set_flags(&flag, 1)); }
static void send_late(void) { sched_yield(), send(); }

static void receive(void) {
    while (!get_flag(&flag)) sched_yield();
    sink = data;
}
static void receive_instrumented(void) {
    while (!atomic_load_explicit(&flag, memory_order_acquire)) sched_yield();
    sink = data;
}
static void receive_after_spinning(void) { await_flag(&flag), sink = data; }

int main(int argc, char **argv) {
    const struct {
        const char *name;
        task one, other;
    } parts[] = {
        {"lock", count, count},
        {"own-unlock", count_with_own_unlock, count},
        {"assembly", count_in_assembly, count_in_assembly},
        {"flag", send, receive},
        {"own-store", send_instrumented, receive},
        {"own-load", send, receive_instrumented},
        {"hot-store", send_after_computing, receive},
        {"hot-load", receive_after_spinning, send_late},
    };
    assert(argc == 2);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (strcmp(parts[i].name, argv[1])) continue;
        TOGETHER(parts[i].one, parts[i].other);
        return 0;
    }
    return 2;
}
