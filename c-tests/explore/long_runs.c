/* Runs with many steps, for which a search needs memory in proportion to the steps.
 *   threads N   creates and joins N threads, one at a time
 *   crowd N     creates N threads that take one lock, and then joins them
 *   locks N     has two threads take each of N locks */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t *locks;
static long lock_count = 1;

static void *take_each(void *arg) {
    for (long i = 0; i < lock_count; i++) {
        pthread_mutex_lock(&locks[i]);
        pthread_mutex_unlock(&locks[i]);
    }
    return arg;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    long count = atol(argv[2]), rounds = 1, at_once = count;
    if (!strcmp(argv[1], "threads")) rounds = count, at_once = 1;
    if (!strcmp(argv[1], "locks")) lock_count = count, at_once = 2;
    locks = calloc(lock_count, sizeof *locks);
    pthread_t *threads = calloc(at_once, sizeof *threads);
    while (rounds--) {
        for (long i = 0; i < at_once; i++) pthread_create(&threads[i], NULL, take_each, NULL);
        for (long i = 0; i < at_once; i++) pthread_join(threads[i], NULL);
    }
}
