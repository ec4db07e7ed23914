/* Timed locks on both clocks. A short wait may run out while the holder could still run.

BEGIN_TEST_SPEC
["locked", "timed out"]
END_TEST_SPEC
*/
#include "test.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *never_gets_it(void *arg) {
    const struct timespec malformed = {.tv_nsec = 1000000000};
    TIMES_OUT(ETIMEDOUT, CLOCK_REALTIME, pthread_mutex_timedlock(&lock, deadline));
    TIMES_OUT(ETIMEDOUT, CLOCK_REALTIME, pthread_mutex_clocklock(&lock, CLOCK_REALTIME, deadline));
    TIMES_OUT(ETIMEDOUT, CLOCK_MONOTONIC, pthread_mutex_clocklock(&lock, CLOCK_MONOTONIC, deadline));
    RETURNS(ETIMEDOUT, pthread_mutex_timedlock(&lock, in_ms(CLOCK_REALTIME, -1000)));
    RETURNS(EINVAL, pthread_mutex_timedlock(&lock, &malformed));
    RETURNS(EINVAL,
            pthread_mutex_clocklock(&lock, CLOCK_PROCESS_CPUTIME_ID, in_ms(CLOCK_REALTIME, 1)));
    return arg;
}

static void *patient(void *arg) {
    OK(pthread_mutex_clocklock(&lock, CLOCK_MONOTONIC, in_ms(CLOCK_MONOTONIC, LONG_MS)));
    OK(pthread_mutex_unlock(&lock));
    return arg;
}

static void *hasty(void *arg) {
    int result = pthread_mutex_timedlock(&lock, in_ms(CLOCK_REALTIME, 1));
    assert(result == 0 || result == ETIMEDOUT);
    printf(result == 0 ? "locked" : "timed out");
    if (result == 0) OK(pthread_mutex_unlock(&lock));
    return arg;
}

int main(void) {
    /* A free mutex is taken whatever the deadline. */
    OK(pthread_mutex_timedlock(&lock, in_ms(CLOCK_REALTIME, -1000)));
    join(spawn(never_gets_it, NULL));
    pthread_t first = spawn(patient, NULL), second = spawn(hasty, NULL);
    OK(pthread_mutex_unlock(&lock));
    join(first);
    join(second);
}
