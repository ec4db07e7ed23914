/* Results reach the joiner, who need not be the creator; the try and timed joins.

BEGIN_TEST_SPEC
["finished", "running"]
END_TEST_SPEC
*/
#include "test.h"

static sem_t may_finish;

static void *finish_when_told(void *result) {
    OK(sem_wait(&may_finish));
    return result;
}

static void *join_for_main(void *thread) { return join(*(pthread_t *)thread); }

int main(void) {
    void *result;
    OK(sem_init(&may_finish, 0, 1));
    RETURNS(EDEADLK, pthread_join(pthread_self(), NULL));
    pthread_t thread = spawn(finish_when_told, &result);
    assert(join(spawn(join_for_main, &thread)) == &result);

    thread = spawn(finish_when_told, &thread);
    RETURNS(EBUSY, pthread_tryjoin_np(thread, &result));
    TIMES_OUT(ETIMEDOUT, CLOCK_REALTIME, pthread_timedjoin_np(thread, &result, deadline));
    TIMES_OUT(ETIMEDOUT, CLOCK_MONOTONIC,
              pthread_clockjoin_np(thread, &result, CLOCK_MONOTONIC, deadline));
    OK(sem_post(&may_finish));
    if (pthread_tryjoin_np(thread, &result) == 0) {
        printf("finished");
    } else {
        printf("running");
        OK(pthread_timedjoin_np(thread, &result, in_ms(CLOCK_REALTIME, LONG_MS)));
    }
    assert(result == &thread);
}
