/* A harness for AFL++, whose input is the schedule. docs/fuzzers.md says how to build and run it.
 *
 * A worker tests a flag and then sleeps, in two critical sections. If the job and its signal
 * come between them, the worker sleeps for ever. */
#include <pthread.h>
#include <stdbool.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER;
static bool has_job;

static void *work(void *arg) {
    pthread_mutex_lock(&lock);
#ifdef FIXED
    while (!has_job) pthread_cond_wait(&posted, &lock);
#else
    bool is_idle = !has_job;
    pthread_mutex_unlock(&lock);

    pthread_mutex_lock(&lock);
    if (is_idle) pthread_cond_wait(&posted, &lock);
#endif
    pthread_mutex_unlock(&lock);
    return arg;
}

static void test(void) {
    has_job = false;
    pthread_t worker;
    pthread_create(&worker, NULL, work, NULL);

    pthread_mutex_lock(&lock);
    has_job = true;
    pthread_cond_signal(&posted);
    pthread_mutex_unlock(&lock);

    pthread_join(worker, NULL);
}

int main(void) {
    /* Persistent mode is faster, and needs a test that sets up its own state. */
#ifdef PERSISTENT
    while (__AFL_LOOP(10000))
#endif
        test();
    return 0;
}
