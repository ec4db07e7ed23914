/* The shortest run that makes a thread and frees nothing. */
#include <pthread.h>
#include <stdlib.h>

static void *allocate(void *arg) {
    (void)arg;
    return malloc(100);
}

int main(void) {
    pthread_t thread;
    void *block;
    pthread_create(&thread, NULL, allocate, NULL);
    pthread_join(thread, &block);
    return block == NULL;
}
