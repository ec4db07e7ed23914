// pthread_getattr_np(3) reports the thread's affinity (glibc's tst-attr3).
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
    pthread_attr_t attributes;
    cpu_set_t described, actual;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getaffinity_np(&attributes, sizeof described, &described);
    pthread_getaffinity_np(pthread_self(), sizeof actual, &actual);
    printf("%d processors in the attributes, %d in fact\n", CPU_COUNT(&described), CPU_COUNT(&actual));
    return !CPU_EQUAL(&described, &actual);
}
