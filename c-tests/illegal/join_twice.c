/* Joins a thread that has been joined. */
#include "../test.h"

static void *other(void *arg) {
    sched_yield();
    return arg;
}

int main(void) {
    pthread_t thread = spawn(other, NULL);
    pthread_join(thread, NULL);
    pthread_join(thread, NULL);
}
