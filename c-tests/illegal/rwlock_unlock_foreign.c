/* Unlocks a read-write lock that only another thread reads. */
#include "../test.h"

static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

static void *other(void *arg) {
    pthread_rwlock_unlock(&rwlock);
    return arg;
}

int main(void) {
    pthread_rwlock_rdlock(&rwlock);
    join(spawn(other, NULL));
}
