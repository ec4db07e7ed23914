// POSIX 4.12: pthread_cond_wait releases and takes the mutex, and so orders memory.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#include <sys/mman.h>
static struct { pthread_mutex_t lock; pthread_cond_t changed; int waiting, go; } *s;
static void *waiter(void *arg) {
    pthread_mutex_lock(&s->lock);
    s->waiting = 1;
    while (!s->go) pthread_cond_wait(&s->changed, &s->lock);
    pthread_mutex_unlock(&s->lock);
    return arg;
}
int main(void) {
    s = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t for_lock;
    pthread_condattr_t for_cond;
    pthread_mutexattr_init(&for_lock);
    pthread_condattr_init(&for_cond);
    pthread_mutexattr_setpshared(&for_lock, PTHREAD_PROCESS_SHARED);
    pthread_condattr_setpshared(&for_cond, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&s->lock, &for_lock);
    pthread_cond_init(&s->changed, &for_cond);
    pthread_t thread;
    pthread_create(&thread, NULL, waiter, NULL);
    usleep(1000);
    pthread_mutex_lock(&s->lock);
    s->go = 1;
    pthread_cond_signal(&s->changed);
    pthread_mutex_unlock(&s->lock);
    return pthread_join(thread, NULL);
}
