// POSIX pthread_mutex_lock: with EOWNERDEAD the caller holds the mutex and may repair what it protects.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <unistd.h>
static pthread_mutex_t lock;
static int balance;
static void *dies_holding(void *arg) {
    pthread_mutex_lock(&lock);
    balance = 1;
    return arg;
}
int main(void) {
    pthread_mutexattr_t attributes;
    pthread_t thread;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&lock, &attributes);
    pthread_create(&thread, NULL, dies_holding, NULL);
    while (pthread_mutex_lock(&lock) != EOWNERDEAD) pthread_mutex_unlock(&lock), usleep(1000);
    int seen = balance;
    pthread_join(thread, NULL);
    return seen != 1;
}
