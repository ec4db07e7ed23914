/* A waiting writer keeps new readers out only when the lock prefers writers.

BEGIN_TEST_SPEC
["default: enters; writers first: enters", "default: enters; writers first: waits"]
END_TEST_SPEC
*/
#include "test.h"

static void *write_once(void *lock) {
    OK(pthread_rwlock_wrlock(lock));
    OK(pthread_rwlock_unlock(lock));
    return NULL;
}

static void *try_to_read(void *lock) {
    int result = pthread_rwlock_tryrdlock(lock);
    if (result == EBUSY) return "waits";
    OK(result);
    OK(pthread_rwlock_unlock(lock));
    return "enters";
}

static const char *second_reader(pthread_rwlock_t *lock) {
    OK(pthread_rwlock_rdlock(lock));
    pthread_t writer = spawn(write_once, lock);
    const char *fate = join(spawn(try_to_read, lock));
    OK(pthread_rwlock_unlock(lock));
    join(writer);
    return fate;
}

int main(void) {
    pthread_rwlock_t plain = PTHREAD_RWLOCK_INITIALIZER, writers_first;
    pthread_rwlockattr_t attributes;
    OK(pthread_rwlockattr_init(&attributes));
    OK(pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP));
    OK(pthread_rwlock_init(&writers_first, &attributes));
    printf("default: %s; ", second_reader(&plain));
    printf("writers first: %s", second_reader(&writers_first));
}
