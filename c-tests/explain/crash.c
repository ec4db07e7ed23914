/* The main thread clears a pointer that the reader has already tested. */
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int value = 5;
static int *volatile shared = &value;

static void *reader(void *arg) {
    int typed = getchar();
    if (shared) {
        pthread_mutex_lock(&lock);
        typed += *shared;
        pthread_mutex_unlock(&lock);
    }
    printf("%d\n", typed);
    return arg;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, reader, NULL);
    pthread_mutex_lock(&lock);
    shared = NULL;
    pthread_mutex_unlock(&lock);
    pthread_join(thread, NULL);
}
