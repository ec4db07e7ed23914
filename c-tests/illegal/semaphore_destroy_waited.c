/* Destroys a semaphore on which a thread is blocked. */
#include "../test.h"

static sem_t semaphore;

static void *other(void *arg) {
    sem_wait(&semaphore);
    return arg;
}

int main(void) {
    sem_init(&semaphore, 0, 0);
    spawn(other, NULL);
    sleep(10);
    sem_destroy(&semaphore);
}
