/* Each thread raises its flag and waits for the other's to fall. If both are raised first, both wait for ever. */
#include "threads.h"

static volatile int flags[2];

static void *enter(int own) {
    flags[own] = 1;
    while (flags[!own]) {}
    flags[own] = 0;
    return NULL;
}

static void *first(void *unused) { return (void)unused, enter(0); }
static void *second(void *unused) { return (void)unused, enter(1); }

int main(void) { together(first, second, NULL); }
