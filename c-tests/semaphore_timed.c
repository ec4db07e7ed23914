/* The try, timed and clock forms of a semaphore wait, and the limit of its value.

BEGIN_TEST_SPEC
["at once", "soon", "late"]
END_TEST_SPEC
*/
#include "test.h"

#include <limits.h>

static sem_t semaphore;

static int error_of(int result) { return result == 0 ? 0 : errno; }

static void *post(void *arg) {
    OK(sem_post(&semaphore));
    return arg;
}

int main(void) {
    FAILS(EINVAL, sem_init(&semaphore, 0, SEM_VALUE_MAX + 1u));
    OK(sem_init(&semaphore, 0, SEM_VALUE_MAX));
    FAILS(EOVERFLOW, sem_post(&semaphore));
    OK(sem_destroy(&semaphore));

    OK(sem_init(&semaphore, 0, 1));
    OK(sem_timedwait(&semaphore, in_ms(CLOCK_REALTIME, -1)));
    FAILS(EAGAIN, sem_trywait(&semaphore));
    FAILS(EINVAL, sem_timedwait(&semaphore, &(struct timespec){.tv_nsec = -1}));
    TIMES_OUT(ETIMEDOUT, CLOCK_REALTIME, error_of(sem_timedwait(&semaphore, deadline)));
    TIMES_OUT(ETIMEDOUT, CLOCK_MONOTONIC,
              error_of(sem_clockwait(&semaphore, CLOCK_MONOTONIC, deadline)));

    pthread_t thread = spawn(post, NULL);
    if (sem_trywait(&semaphore) == 0) {
        printf("at once");
    } else if (sem_timedwait(&semaphore, in_ms(CLOCK_REALTIME, 1)) == 0) {
        printf("soon");
    } else {
        OK(sem_clockwait(&semaphore, CLOCK_MONOTONIC, in_ms(CLOCK_MONOTONIC, LONG_MS)));
        printf("late");
    }
    /* The poster may still be inside sem_post. */
    OK(sem_destroy(&semaphore));
    join(thread);
}
