/* Posts a destroyed semaphore. */
#include "../test.h"

static sem_t semaphore;

int main(void) {
    sem_init(&semaphore, 0, 0);
    sem_destroy(&semaphore);
    sem_post(&semaphore);
}
