/* Unlocks a read-write lock that nobody holds. */
#include "../test.h"

static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

int main(void) {
    pthread_rwlock_unlock(&rwlock);
}
