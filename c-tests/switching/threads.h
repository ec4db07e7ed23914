#include <assert.h>
#include <pthread.h>

/* Runs two routines side by side, each with `argument`. */
static inline void together(void *(*first)(void *), void *(*second)(void *), void *argument) {
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, first, argument);
    pthread_create(&threads[1], NULL, second, argument);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}
