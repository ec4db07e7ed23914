/* Unlocks a mutex that another thread holds. */
#include "../test.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *other(void *arg) {
    pthread_mutex_unlock(&mutex);
    return arg;
}

int main(void) {
    pthread_mutex_lock(&mutex);
    join(spawn(other, NULL));
}
