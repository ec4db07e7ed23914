/* Two threads come to a barrier for three. */
#include "../test.h"

static pthread_barrier_t barrier;

static void *other(void *arg) {
    pthread_barrier_wait(&barrier);
    return arg;
}

int main(void) {
    pthread_barrier_init(&barrier, NULL, 3);
    spawn(other, NULL);
    other(NULL);
}
