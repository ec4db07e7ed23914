/* Many threads start a service in three stages. A monitor tolerates finding it half started once,
 * and fails only if it looks in the first window and again in the second. */
#include "common.h"

enum { STARTERS = 40 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int bound, listening, announced;

static void *start(void *arg) {
    LOCKED(&lock, bound = 1);
    LOCKED(&lock, listening = 1);
    LOCKED(&lock, announced = 1);
    return arg;
}

static void *monitor(void *arg) {
    int strikes = 0;
    LOCKED(&lock, strikes += bound && !listening);
    chores(2);
    LOCKED(&lock, strikes += listening && !announced);
#ifdef FIXED
    assert(strikes <= 2);
#else
    assert(strikes < 2);
#endif
    return arg;
}

int main(void) {
    run_threads(STARTERS, start, monitor);
}
