// Registering an exit handler comes before its call, under glibc's lock.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
int resource;
static void clean_up(void) { resource = 0; }
static void *worker(void *arg) {
    (void)arg;
    resource = 1;
    atexit(clean_up);
    for (;;) pause();
    return NULL;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    sleep(1);
    return 0;
}
