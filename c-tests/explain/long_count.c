/* A lost update that may be anywhere among 100,000 steps. */
#include <assert.h>
#include <pthread.h>

enum { ROUNDS = 12500 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int counter;

static void *count(void *arg) {
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&lock);
        int seen = counter;
        pthread_mutex_unlock(&lock);
        pthread_mutex_lock(&lock);
        counter = seen + 1;
        pthread_mutex_unlock(&lock);
    }
    return arg;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, count, NULL);
    pthread_create(&second, NULL, count, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    assert(counter == 2 * ROUNDS);
}
