// C11 7.6: each thread has its own floating-point environment.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <fenv.h>
static void *divide(void *arg) {
    volatile long double zero = 0, one = 1;
    one /= zero;
    return arg;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, divide, NULL);
    pthread_join(thread, NULL);
    printf("main sees the other thread's flag: %d\n", fetestexcept(FE_DIVBYZERO) != 0);
    return fetestexcept(FE_DIVBYZERO) != 0;
}
