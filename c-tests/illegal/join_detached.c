/* Joins a detached thread. */
#include "../test.h"

static void *other(void *arg) {
    sleep(10);
    return arg;
}

int main(void) {
    pthread_t thread = spawn(other, NULL);
    pthread_detach(thread);
    pthread_join(thread, NULL);
}
