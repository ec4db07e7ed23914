/* The try, timed and clock forms of both ways to take a read-write lock.

BEGIN_TEST_SPEC
["ok"]
END_TEST_SPEC
*/
#include "test.h"

static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void cannot_write(void) {
    RETURNS(EBUSY, pthread_rwlock_trywrlock(&lock));
    TIMES_OUT(ETIMEDOUT, CLOCK_REALTIME, pthread_rwlock_timedwrlock(&lock, deadline));
    TIMES_OUT(ETIMEDOUT, CLOCK_MONOTONIC,
              pthread_rwlock_clockwrlock(&lock, CLOCK_MONOTONIC, deadline));
    RETURNS(EINVAL, pthread_rwlock_timedwrlock(&lock, &(struct timespec){.tv_nsec = -1}));
}

static void *beside_a_reader(void *arg) {
    cannot_write();
    /* A writer that gave up keeps nobody out. */
    OK(pthread_rwlock_timedrdlock(&lock, in_ms(CLOCK_REALTIME, LONG_MS)));
    OK(pthread_rwlock_unlock(&lock));
    return arg;
}

static void *beside_a_writer(void *arg) {
    cannot_write();
    RETURNS(EBUSY, pthread_rwlock_tryrdlock(&lock));
    TIMES_OUT(ETIMEDOUT, CLOCK_REALTIME, pthread_rwlock_timedrdlock(&lock, deadline));
    TIMES_OUT(ETIMEDOUT, CLOCK_MONOTONIC,
              pthread_rwlock_clockrdlock(&lock, CLOCK_MONOTONIC, deadline));
    return arg;
}

int main(void) {
    OK(pthread_rwlock_tryrdlock(&lock));
    OK(pthread_rwlock_clockrdlock(&lock, CLOCK_MONOTONIC, in_ms(CLOCK_MONOTONIC, -1)));
    OK(pthread_rwlock_unlock(&lock));
    join(spawn(beside_a_reader, NULL));
    OK(pthread_rwlock_unlock(&lock));

    OK(pthread_rwlock_trywrlock(&lock));
    RETURNS(EDEADLK, pthread_rwlock_wrlock(&lock));
    RETURNS(EDEADLK, pthread_rwlock_rdlock(&lock));
    join(spawn(beside_a_writer, NULL));
    OK(pthread_rwlock_unlock(&lock));
    printf("ok");
}
