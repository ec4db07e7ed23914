/* Nine accounts in a ring, each of which pays the next once, after a different amount of other work.
 * It deadlocks only if all nine hold their own lock at once. */
#include "common.h"

enum { ACCOUNTS = 9 };

static pthread_mutex_t locks[ACCOUNTS];
static int balances[ACCOUNTS];

static void *pay(void *number) {
    int from = (int)(intptr_t)number, to = (from + 1) % ACCOUNTS;
    int first = from, second = to;
#ifdef FIXED
    if (to < from) first = to, second = from;
#endif
    chores(3 * from);
    LOCKED(&locks[first], LOCKED(&locks[second], balances[from]--, balances[to]++));
    return NULL;
}

int main(void) {
    for (int i = 0; i < ACCOUNTS; i++) pthread_mutex_init(&locks[i], NULL);
    run_threads(ACCOUNTS, pay, NULL);
}
