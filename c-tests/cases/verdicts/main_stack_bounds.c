// pthread_getattr_np(3): the main thread's size comes from the present RLIMIT_STACK (glibc's
// tst-pthread-getattr).
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <sys/resource.h>
int main(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    limit.rlim_cur = 1 << 20;
    setrlimit(RLIMIT_STACK, &limit);
    pthread_attr_t attributes;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstacksize(&attributes, &size);
    printf("%zu KiB of stack under a limit of 1024 KiB\n", size >> 10);
    return size > limit.rlim_cur;
}
