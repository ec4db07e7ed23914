/* A writer holds only a read lock. */
#include "../together.h"

pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
int setting;

static void reader(void) {
    pthread_rwlock_rdlock(&lock);
    sink = setting; /* races */
    pthread_rwlock_unlock(&lock);
}

static void writer(void) {
    BROKEN_OR_FIXED(pthread_rwlock_rdlock, pthread_rwlock_wrlock)(&lock);
    setting = 1; /* races */
    pthread_rwlock_unlock(&lock);
}

int main(void) { TOGETHER(reader, writer, reader); }
