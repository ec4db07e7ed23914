/* Loops that look like spins and all end. The argument names one. */
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../together.h"

static atomic_int flag, other, tickets, serving;
static volatile int plain;
static int counter;

static void set_flags(void) { atomic_store_explicit(&flag, 1, memory_order_relaxed); }
static void set_plain(void) { plain = 1; }
static void sleep_and_set(void) { sleep(60), set_flags(); }
static void on_plain(void) { while (!plain) {} }

static void on_flags(void) {
    while (!atomic_load_explicit(&flag, memory_order_relaxed) && !atomic_load(&other)) {}
}

static void take_ticket(void) {
    int mine = atomic_fetch_add(&tickets, 1);
    while (atomic_load_explicit(&serving, memory_order_acquire) != mine) __builtin_ia32_pause();
    counter++;
    atomic_store_explicit(&serving, mine + 1, memory_order_release);
}

static void compare_exchange(void) {
    for (int expected = 0; !atomic_compare_exchange_weak(&flag, &expected, 1);) expected = 0;
    counter++;
    flag = 0;
}

static void give_up(void) {
    for (long tries = 0; tries < 3000000 && !flag; tries++) {}
}

static void watch_clock(void) {
    for (time_t end = time(NULL) + 5; !flag && time(NULL) < end;) {}
}

int main(int argc, char **argv) {
    assert(argc == 2);
    if (!strcmp(argv[1], "flag")) TOGETHER(on_flags, on_flags, set_flags);
    else if (!strcmp(argv[1], "plain")) TOGETHER(on_plain, set_plain);
    else if (!strcmp(argv[1], "sleeper")) TOGETHER(on_flags, sleep_and_set);
    else if (!strcmp(argv[1], "ticket")) TOGETHER(take_ticket, take_ticket, take_ticket);
    else if (!strcmp(argv[1], "compare-exchange")) TOGETHER(compare_exchange, compare_exchange, compare_exchange);
    else if (!strcmp(argv[1], "bounded")) TOGETHER(give_up);
    else if (!strcmp(argv[1], "clock")) TOGETHER(watch_clock);
    else return 2;
}
