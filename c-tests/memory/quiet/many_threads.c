/* Ten thousand threads, all alive at once, share a lock, a counter and a setting. */
#include "../together.h"

enum { THREADS = 10000 };

static pthread_t threads[THREADS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all;
static _Atomic int arrived;
static int step, total, marks[THREADS];

static void *work(void *index) {
    marks[(long)index] = step;
    arrived++;
    pthread_barrier_wait(&all);
    pthread_mutex_lock(&lock);
    total += marks[THREADS - 1 - (long)index];
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(void) {
    step = 1;
    pthread_barrier_init(&all, NULL, THREADS);
    for (long i = 0; i < THREADS; i++) assert(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (long i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    assert(total == THREADS && arrived == THREADS);
}
