/* bugs NAME: one small bug that no switch at a call can show. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "threads.h"

static int counter;
static atomic_int tickets;

/* At -O2 this is one instruction, which another processor can still come into the middle of. */
static void *increment(void *unused) {
    counter++;
    return unused;
}

static void *increment_late(void *unused) {
    for (volatile int round = 0; round < 20000; round++) {}
    return increment(unused);
}

static void *take_ticket(void *unused) {
    if (atomic_load(&tickets) == 0) atomic_fetch_add(&tickets, 1);
    return unused;
}

static void *look_at_pair(void *shared) {
    volatile int *pair = shared;
    int first = pair[0];
    assert(first <= pair[1]);
    return NULL;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    if (!strcmp(argv[1], "increment") || !strcmp(argv[1], "late")) {
        void *(*routine)(void *) = strcmp(argv[1], "late") ? increment : increment_late;
        together(routine, routine, NULL);
        assert(counter == 2);
    } else if (!strcmp(argv[1], "ticket")) {
        together(take_ticket, take_ticket, NULL);
        assert(tickets == 1);
    } else {
        volatile int pair[2] = {0, 0};
        pthread_t thread;
        pthread_create(&thread, NULL, look_at_pair, (void *)pair);
        pair[0] = 1;
        pair[1] = 1;
        pthread_join(thread, NULL);
    }
}
