// glibc's stdio acts on a cancellation at every write (tst-cancel9, tst-cancel-self).
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static void *logger(void *arg) {
    FILE *log = fopen("/dev/null", "w");
    for (;;) fputs("a line\n", log), fflush(log);
    return arg;
}
int main(void) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, logger, NULL);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    return result != PTHREAD_CANCELED;
}
