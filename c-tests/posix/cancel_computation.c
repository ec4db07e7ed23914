/* Asynchronous cancellation ends a computation that calls nothing. */
#include "../test.h"

static sem_t started;
static volatile unsigned long rounds;

static void *compute(void *arg) {
    OK(pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL));
    OK(sem_post(&started));
    for (;;) rounds++;
    return arg;
}

int main(void) {
    OK(sem_init(&started, 0, 0));
    pthread_t thread = spawn(compute, NULL);
    OK(sem_wait(&started));
    usleep(1000);
    OK(pthread_cancel(thread));
    assert(join(thread) == PTHREAD_CANCELED);
}
