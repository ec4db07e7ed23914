/* The only waiter tests its condition once, so nothing but a spurious wake-up breaks it. */
#include <assert.h>
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t done = PTHREAD_COND_INITIALIZER;
static int finished;

static void *work(void *arg) {
    pthread_mutex_lock(&lock);
    finished = 1;
    pthread_cond_signal(&done);
    pthread_mutex_unlock(&lock);
    return arg;
}

int main(void) {
    pthread_t worker;
    pthread_create(&worker, NULL, work, NULL);
    pthread_mutex_lock(&lock);
    if (!finished) pthread_cond_wait(&done, &lock);
    assert(finished);
    pthread_mutex_unlock(&lock);
    pthread_join(worker, NULL);
}
