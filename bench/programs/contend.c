/* contend THREADS OPERATIONS: the threads share so many locks and unlocks of one mutex.
 * None begins until all exist. */
#include "../../c-tests/test.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_exist;
static long rounds, counter;

static void *contend(void *arg) {
    pthread_barrier_wait(&all_exist);
    for (long round = 0; round < rounds; round++) {
        pthread_mutex_lock(&lock);
        counter++;
        pthread_mutex_unlock(&lock);
    }
    return arg;
}

int main(int argc, char **argv) {
    assert(argc == 3);
    int count = atoi(argv[1]);
    rounds = atol(argv[2]) / 2 / count;
    pthread_t *threads = calloc(count, sizeof *threads);
    OK(pthread_barrier_init(&all_exist, NULL, count));
    for (int i = 0; i < count; i++) threads[i] = spawn(contend, NULL);
    for (int i = 0; i < count; i++) join(threads[i]);
    assert(counter == rounds * count);
}
