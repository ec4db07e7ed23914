/* Locks a destroyed read-write lock. */
#include "../test.h"

static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

int main(void) {
    pthread_rwlock_destroy(&rwlock);
    pthread_rwlock_wrlock(&rwlock);
}
