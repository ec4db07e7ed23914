/* Locks a mutex whose holder has ended. */
#include "../test.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *other(void *arg) {
    pthread_mutex_lock(&mutex);
    return arg;
}

int main(void) {
    join(spawn(other, NULL));
    pthread_mutex_lock(&mutex);
}
