/* Destroys a barrier at which a thread waits. */
#include "../test.h"

static pthread_barrier_t barrier;

static void *other(void *arg) {
    pthread_barrier_wait(&barrier);
    return arg;
}

int main(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    spawn(other, NULL);
    sleep(10);
    pthread_barrier_destroy(&barrier);
}
