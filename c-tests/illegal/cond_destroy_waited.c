/* Destroys a condition variable on which a thread is blocked. */
#include "../test.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;

static void *other(void *arg) {
    pthread_mutex_lock(&mutex);
    pthread_cond_timedwait(&cond, &mutex, in_ms(CLOCK_REALTIME, LONG_MS));
    return arg;
}

int main(void) {
    spawn(other, NULL);
    sleep(10);
    pthread_cond_destroy(&cond);
}
