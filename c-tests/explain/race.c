/* The reporter reads a statistic without the lock that the worker holds to change it. */
#include <pthread.h>
#include <stdio.h>

static struct {
    pthread_mutex_t lock;
    int served[4];
} stats = {PTHREAD_MUTEX_INITIALIZER, {0}};

static void *serve(void *arg) {
    pthread_mutex_lock(&stats.lock);
    stats.served[2] = 1;
    pthread_mutex_unlock(&stats.lock);
    return arg;
}

int main(void) {
    pthread_t worker;
    pthread_create(&worker, NULL, serve, NULL);
    int served = stats.served[2];
    pthread_join(worker, NULL);
    printf("%d\n", served);
}
