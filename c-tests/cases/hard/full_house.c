/* A pool has one connection fewer than it has clients, each of which uses one for a moment after a
 * different amount of other work. It runs dry only if all are inside at once. */
#include "common.h"

enum { CLIENTS = 24 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#ifdef FIXED
static int idle = CLIENTS;
#else
static int idle = CLIENTS - 1;
#endif

static void *query(void *number) {
    chores((int)(intptr_t)number % 7);
    LOCKED(&lock, assert(idle > 0); idle--);
    LOCKED(&lock, idle++);
    return NULL;
}

int main(void) {
    run_threads(CLIENTS, query, NULL);
}
