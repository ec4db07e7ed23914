// glibc makes thread stacks executable when PT_GNU_STACK asks for it (nptl/allocatestack.c), as gcc's nested
// functions need.
#define _GNU_SOURCE
#include <pthread.h>
#include <unistd.h>
static int apply(int (*volatile function)(void)) { return function(); }
static void *body(void *arg) {
    int local = 7;
    int inner(void) { return local; }
    return apply(inner) == 7 ? arg : "wrong";
}
int main(void) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, body, NULL);
    pthread_join(thread, &result);
    return result != NULL;
}
