// resolver(3); glibc's start_thread points __resp at the thread's own descriptor. No name is resolved here.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <resolv.h>
static void *address(void *arg) { return arg ? arg : &_res; }
int main(void) {
    pthread_t thread;
    void *theirs;
    pthread_create(&thread, NULL, address, NULL);
    pthread_join(thread, &theirs);
    printf("_res is %s\n", theirs == &_res ? "shared" : "per thread");
    return theirs == &_res;
}
