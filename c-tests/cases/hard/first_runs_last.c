/* The last of many workers to leave hands the results to worker 0, which fails if that is itself. */
#include "common.h"

enum { WORKERS = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int results, remaining = WORKERS;

static void *work(void *number) {
    LOCKED(&lock, results++);
    chores(3);
    int is_last;
    LOCKED(&lock, is_last = --remaining == 0 && results == WORKERS);
#ifdef FIXED
    is_last = is_last && number;
#endif
    if (is_last) assert(number != 0);
    return NULL;
}

int main(void) {
    run_threads(WORKERS, work, NULL);
}
