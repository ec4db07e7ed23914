/* Main hands 3,000 requests to a worker, and waits for each with sched_yield() and a 10 s deadline.
 * Main's loop must not use up the deadline while the worker could run. */
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

enum { REQUESTS = 3000 };
static sem_t request;
static atomic_int answered;

static void *worker(void *unused) {
    for (int i = 0; i < REQUESTS; i++) {
        sem_wait(&request);
        answered++;
    }
    return unused;
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

int main(void) {
    pthread_t thread;
    sem_init(&request, 0, 0);
    pthread_create(&thread, NULL, worker, NULL);
    for (int i = 1; i <= REQUESTS; i++) {
        double start = now();
        sem_post(&request);
        while (answered != i) {
            sched_yield();
            assert(now() - start < 10);
        }
    }
    pthread_join(thread, NULL);
}
