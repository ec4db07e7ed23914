/* The common part of the driver's programs: two threads that may lose an update. */
#include <pthread.h>
#include <string.h>

#define MODE(name) (strcmp(argv[1], name) == 0)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int counter;

static void *increment(void *arg) {
    pthread_mutex_lock(&lock);
    int seen = counter;
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
    counter = seen + 1;
    pthread_mutex_unlock(&lock);
    return arg;
}

/* Whether this schedule loses an update. */
static int race(void) {
    pthread_t first, second;
    counter = 0;
    pthread_create(&first, NULL, increment, NULL);
    pthread_create(&second, NULL, increment, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    return counter != 2;
}
