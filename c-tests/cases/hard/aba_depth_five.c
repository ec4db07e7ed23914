/* A lock-free free list without a version count. A taker must stop between its read and its exchange
 * while a second thread takes two nodes and a third, to which it passes the first, puts that back.
 * The taker must then go on before the second node comes back, and a later take hands that out twice. */
#include <stdatomic.h>

#include "common.h"

enum { NODES = 6, NONE = 0xff, ROUNDS = 3 };
#ifdef FIXED
enum { VERSION = 0x100 };
#else
enum { VERSION = 0 };
#endif

static atomic_uint head, next[NODES], passed = NONE, background;
static atomic_bool in_use[NODES];

static unsigned take(void) {
    unsigned seen = head, node;
    do node = seen & NONE;
    while (!atomic_compare_exchange_strong(&head, &seen, ((seen & ~NONE) + VERSION) | next[node]));
    assert(!atomic_exchange(&in_use[node], 1));
    return node;
}

static void give(unsigned node) {
    in_use[node] = 0;
    unsigned seen = head;
    do next[node] = seen & NONE;
    while (!atomic_compare_exchange_strong(&head, &seen, ((seen & ~NONE) + VERSION) | node));
}

static void idle(int rounds) {
    for (int i = 0; i < rounds; i++) background++;
}

static void *run(void *number) {
    switch ((intptr_t)number) {
    case 0:
        idle(4 * ROUNDS);
        take();
        take();
        break;
    case 1: {
        unsigned first = take(), second = take();
        idle(ROUNDS);
        passed = first;
        idle(ROUNDS);
        give(second);
        break;
    }
    default:
        idle(ROUNDS);
        if (passed != NONE) give(passed);
    }
    return NULL;
}

int main(void) {
    for (unsigned i = 0; i < NODES; i++) next[i] = i + 1;
    run_threads(3, run, NULL);
}
