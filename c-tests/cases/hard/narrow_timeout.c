/* A client gives up on a request after a timeout and withdraws it. That is safe before the server has
 * claimed it and after the reply, so the timeout must fire in the one moment between, late in the run. */
#include <errno.h>
#include <time.h>

#include "common.h"

enum { BACKLOG = 150 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t replied = PTHREAD_COND_INITIALIZER;
static enum { QUEUED, CLAIMED, ANSWERED, WITHDRAWN } request;
static int served;

static void *serve(void *arg) {
    for (int i = 0; i < BACKLOG; i++) LOCKED(&lock, served++);
    int claimed;
    LOCKED(&lock, claimed = request == QUEUED; if (claimed) request = CLAIMED);
    if (claimed) LOCKED(&lock, assert(request == CLAIMED); request = ANSWERED; pthread_cond_signal(&replied));
    return arg;
}

static void *ask(void *arg) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += 20 * 1000 * 1000;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    pthread_mutex_lock(&lock);
    while (request != ANSWERED && pthread_cond_timedwait(&replied, &lock, &deadline) != ETIMEDOUT) {}
#ifdef FIXED
    if (request == QUEUED) request = WITHDRAWN;
#else
    if (request != ANSWERED) request = WITHDRAWN;
#endif
    pthread_mutex_unlock(&lock);
    return arg;
}

int main(void) {
    run_threads(1, ask, serve);
}
