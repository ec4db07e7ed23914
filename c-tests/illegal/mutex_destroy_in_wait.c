/* Destroys the mutex that a condition wait will take again. */
#include "../test.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;

static void *other(void *arg) {
    pthread_mutex_lock(&mutex);
    while (true) pthread_cond_wait(&cond, &mutex);
    return arg;
}

int main(void) {
    spawn(other, NULL);
    sleep(10);
    pthread_mutex_destroy(&mutex);
}
