/* What the hard bugs share. */
#include <assert.h>
#include <pthread.h>
#include <stdint.h>

/* Runs the statements with the mutex held. Each use is a call site of its own. */
#define LOCKED(mutex, ...)             \
    do {                               \
        pthread_mutex_lock(mutex);     \
        __VA_ARGS__;                   \
        pthread_mutex_unlock(mutex);   \
    } while (0)

typedef void *routine(void *);

/* Work that shares nothing, under a lock of its own. */
static inline void chores(int count) {
    static _Thread_local pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    static _Thread_local int done;
    for (int i = 0; i < count; i++) LOCKED(&own, done++);
}

/* Runs `count` threads of one routine and then, unless it is null, one of another. Each gets its number. */
static inline void run_threads(int count, routine *many, routine *last) {
    pthread_t threads[count + 1];
    int total = last ? count + 1 : count;
    for (intptr_t i = 0; i < total; i++) pthread_create(&threads[i], NULL, i < count ? many : last, (void *)i);
    for (int i = 0; i < total; i++) pthread_join(threads[i], NULL);
}
