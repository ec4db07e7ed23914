// A stress test that runs for 0.2 s, with some 50 us of work in each round. Computing takes virtual time, so it
// makes about as many rounds as natively.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int stop;
static long rounds;

static void *worker(void *unused) {
    while (!stop) {
        for (volatile int i = 0; i < 50000; i++) {}
        pthread_mutex_lock(&lock);
        rounds++;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

int main(void) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, worker, NULL);
    usleep(200000);
    stop = 1;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", rounds);
}
