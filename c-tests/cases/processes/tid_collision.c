// Rule: gettid(2): thread ids are unique across processes; glibc's shared mutexes know their owner by them.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <sys/mman.h>
#include <sys/wait.h>
enum { CHILDREN = 32 };
static pthread_mutex_t *locks;
static int child;
static void *try_the_others(void *arg) {
    pthread_mutex_lock(locks + child);
    for (int other = 0; other < child; other++)
        if (pthread_mutex_trylock(locks + other) == 0) {
            printf("child %d got the lock that child %d holds, as thread %d\n", child + 1, other + 1, gettid());
            exit(1);
        }
    exit(arg != NULL);
}
int main(void) {
    locks = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    int status = 0;
    for (; child < CHILDREN && status == 0; child++) {
        pthread_mutex_init(locks + child, &attributes);
        if (fork() == 0) {
            pthread_t thread;
            pthread_create(&thread, NULL, try_the_others, NULL);
            pthread_join(thread, NULL);
        }
        wait(&status);
    }
    return status != 0;
}
