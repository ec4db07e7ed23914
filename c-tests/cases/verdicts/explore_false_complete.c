// `JOBS BAD [no-yield]`: a worker handles jobs, and yields after each. A monitor reads the progress once, and fails if
// that is BAD. The loop has the same registers and stack in each round, but changes memory, so it is no waiting loop.
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int done, jobs, bad, yields;
__attribute__((noinline)) static int do_job(void) {
    pthread_mutex_lock(&lock);
    int more = ++done < jobs;
    pthread_mutex_unlock(&lock);
    return more;
}
static void *worker(void *arg) {
    while (do_job())
        if (yields) sched_yield();
    return arg;
}
static void *monitor(void *arg) {
    pthread_mutex_lock(&lock);
    assert(done != bad);
    pthread_mutex_unlock(&lock);
    return arg;
}
int main(int argc, char **argv) {
    jobs = atoi(argv[1]), bad = atoi(argv[2]), yields = argc < 4;
    pthread_t a, b;
    pthread_create(&a, 0, worker, 0);
    pthread_create(&b, 0, monitor, 0);
    pthread_join(a, 0);
    pthread_join(b, 0);
}
