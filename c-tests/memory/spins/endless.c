/* Spins that nothing can end. The argument names one, and marks its line. */
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "../together.h"

atomic_int never, held = 1;
volatile int plain;

static void on_flag(void) {
    while (!atomic_load(&never)) {} /* flag */
}

static void on_plain(void) {
    while (!plain) {} /* plain */
}

static void on_lock(void) {
    while (atomic_exchange(&held, 1)) sched_yield(); /* lock */
}

static void counting(void) {
    for (long rounds = 0; !atomic_load(&never); rounds++) { /* counting */
        if (rounds % 64 == 63) __builtin_ia32_pause();
    }
}

int main(int argc, char **argv) {
    assert(argc == 2);
    if (!strcmp(argv[1], "flag")) TOGETHER(on_flag);
    if (!strcmp(argv[1], "plain")) TOGETHER(on_plain);
    if (!strcmp(argv[1], "lock")) TOGETHER(on_lock, on_lock);
    if (!strcmp(argv[1], "counting")) TOGETHER(counting);
}
