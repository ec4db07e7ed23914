/* Waits for a signal that never comes. Spurious wake-ups must not hide that. */
#include "../test.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;

int main(void) {
    pthread_mutex_lock(&mutex);
    while (true) pthread_cond_wait(&cond, &mutex);
}
