/* Waits without holding the mutex. */
#include "../test.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;

int main(void) {
    pthread_cond_timedwait(&cond, &mutex, in_ms(CLOCK_REALTIME, 1));
}
