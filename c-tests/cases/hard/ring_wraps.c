/* A ring's length is wrong for the one item at which its index wraps. No line of code marks that
 * moment, so only a count of steps can lead a reader to it. */
#include "common.h"

enum { SLOTS = 256, ITEMS = 300, KEPT = 1 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int head = KEPT, tail;

static void *stream(void *arg) {
    for (int i = 0; i < ITEMS; i++) LOCKED(&lock, head = (head + 1) % SLOTS, tail = (tail + 1) % SLOTS);
    return arg;
}

static void *measure(void *arg) {
    int length;
    LOCKED(&lock, length = head - tail);
#ifdef FIXED
    length = (length + SLOTS) % SLOTS;
#endif
    assert(length == KEPT);
    return arg;
}

int main(void) {
    run_threads(1, stream, measure);
}
