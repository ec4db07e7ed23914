/* Timed waits on both clocks. Each returns with the mutex held.

BEGIN_TEST_SPEC
["in time", "timed out"]
END_TEST_SPEC
*/
#include "test.h"

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t realtime = PTHREAD_COND_INITIALIZER, monotonic;
static bool ready;

#define OWN_CLOCK ((clockid_t)-1)

static int await_ready(pthread_cond_t *cond, clockid_t clock, const struct timespec *deadline) {
    int result = 0;
    while (!ready && result == 0) {
        result = clock == OWN_CLOCK ? pthread_cond_timedwait(cond, &lock, deadline)
                                    : pthread_cond_clockwait(cond, &lock, clock, deadline);
    }
    RETURNS(EDEADLK, pthread_mutex_lock(&lock));
    return result;
}

static void *make_ready(void *arg) {
    OK(pthread_mutex_lock(&lock));
    ready = true;
    OK(pthread_mutex_unlock(&lock));
    OK(pthread_cond_signal(&monotonic));
    return arg;
}

int main(void) {
    pthread_condattr_t attributes;
    clockid_t clock;
    OK(pthread_condattr_init(&attributes));
    RETURNS(EINVAL, pthread_condattr_setclock(&attributes, CLOCK_THREAD_CPUTIME_ID));
    OK(pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC));
    OK(pthread_condattr_getclock(&attributes, &clock));
    assert(clock == CLOCK_MONOTONIC);
    OK(pthread_cond_init(&monotonic, &attributes));

    OK(pthread_mutex_lock(&lock));
    TIMES_OUT(ETIMEDOUT, CLOCK_REALTIME, await_ready(&realtime, OWN_CLOCK, deadline));
    TIMES_OUT(ETIMEDOUT, CLOCK_MONOTONIC, await_ready(&monotonic, OWN_CLOCK, deadline));
    TIMES_OUT(ETIMEDOUT, CLOCK_MONOTONIC, await_ready(&realtime, CLOCK_MONOTONIC, deadline));
    TIMES_OUT(ETIMEDOUT, CLOCK_REALTIME, await_ready(&monotonic, CLOCK_REALTIME, deadline));
    RETURNS(EINVAL, await_ready(&realtime, OWN_CLOCK, &(struct timespec){.tv_nsec = -1}));
    RETURNS(EINVAL, await_ready(&realtime, CLOCK_PROCESS_CPUTIME_ID, in_ms(CLOCK_REALTIME, 1)));

    pthread_t thread = spawn(make_ready, NULL);
    await_ready(&monotonic, OWN_CLOCK, in_ms(CLOCK_MONOTONIC, 1));
    printf(ready ? "in time" : "timed out");
    OK(await_ready(&monotonic, OWN_CLOCK, in_ms(CLOCK_MONOTONIC, LONG_MS)));
    OK(pthread_mutex_unlock(&lock));
    join(thread);
}
