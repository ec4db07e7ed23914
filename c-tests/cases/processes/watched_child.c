/* A runner gives its child 5 s. There one thread polls while others work for some milliseconds, so the time is ample. */
#include <assert.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int finished;

static void *work(void *unused) {
    for (int i = 0; i < 20000; i++) pthread_mutex_lock(&lock), pthread_mutex_unlock(&lock);
    finished++;
    return unused;
}

int main(void) {
    int ends[2];
    assert(pipe(ends) == 0);
    if (fork() == 0) {
        pthread_t thread;
        for (int i = 0; i < 2; i++) pthread_create(&thread, NULL, work, NULL);
        while (finished < 2) sched_yield();
        _exit(0);
    }
    close(ends[1]);
    assert(poll(&(struct pollfd){.fd = ends[0]}, 1, 5000) == 1 && wait(NULL) > 0);
}
