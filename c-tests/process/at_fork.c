/* Handlers keep a lock consistent across a fork from any thread, and the child can have threads of its own. */
#include "../io/io.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int left, right;

static void acquire(void) { OK(pthread_mutex_lock(&lock)); }
static void release(void) { OK(pthread_mutex_unlock(&lock)); }

static void *update(void *arg) {
    acquire();
    left++;
    sched_yield();
    right++;
    release();
    return arg;
}

static void *work(void *role) {
    if (*(char *)role == 'u') return update(NULL);
    pid_t child = fork();
    if (child == 0) {
        int before = left;
        RETURNS(left, right);
        for_each_letter("uu", update);
        RETURNS(before + 2, right);
        _exit(before);
    }
    printf("%d", exit_status_of(child));
    return NULL;
}

int main(void) {
    OK(pthread_atfork(acquire, release, release));
    for_each_letter("ufu", work);
}
