/* A data race, in a program that needs the header. */
#include <pthread.h>
#include <unthread.h>

static int counter;

static void *increment(void *arg) {
    unthread_yield();
    counter++;
    return arg;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, increment, NULL);
    increment(NULL);
    pthread_join(other, NULL);
    return counter == 0;
}
