/* Joins a thread that needs the mutex which the joiner holds. */
#include "../test.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *other(void *arg) {
    pthread_mutex_lock(&mutex);
    return arg;
}

int main(void) {
    pthread_mutex_lock(&mutex);
    join(spawn(other, NULL));
}
