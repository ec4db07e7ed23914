/* Two threads wait on one condition variable with different mutexes. */
#include "../test.h"

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;

static void *other(void *arg) {
    pthread_mutex_lock(&first);
    pthread_cond_wait(&cond, &first);
    return arg;
}

int main(void) {
    spawn(other, NULL);
    sleep(10);
    pthread_mutex_lock(&second);
    pthread_cond_timedwait(&cond, &second, in_ms(CLOCK_REALTIME, 1));
}
