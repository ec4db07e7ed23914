// A server that daemonises and then aborts in every schedule (or, with an argument, deadlocks in every schedule).
#include <assert.h>
#include <pthread.h>
#include <unistd.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *worker(void *arg) { pthread_mutex_lock(&lock), pthread_mutex_unlock(&lock); return arg; }
int main(int argc, char **argv) {
    (void)argv;
    if (daemon(1, 1)) return 2;
    pthread_t a, b;
    pthread_create(&a, 0, worker, 0), pthread_create(&b, 0, worker, 0);
    pthread_join(a, 0), pthread_join(b, 0);
    if (argc > 1) pthread_mutex_lock(&lock), pthread_mutex_lock(&lock);
    assert(0);
}
