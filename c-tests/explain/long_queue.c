/* A queue of two slots forces thousands of switches in 100,000 steps, and only the last
 * item is published before it is complete. */
#include <assert.h>
#include <pthread.h>

enum { ITEMS = 12500, SLOTS = 2 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int queued, total_known;

static void move_item(int blocked_at, int change) {
    pthread_mutex_lock(&lock);
    while (queued == blocked_at) pthread_cond_wait(&changed, &lock);
    queued += change;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
}

static void *produce(void *arg) {
    for (int item = 0; item < ITEMS; item++) move_item(SLOTS, 1);
    pthread_mutex_lock(&lock);
    total_known = 1;
    pthread_mutex_unlock(&lock);
    return arg;
}

int main(void) {
    pthread_t producer;
    pthread_create(&producer, NULL, produce, NULL);
    for (int item = 0; item < ITEMS; item++) move_item(0, -1);
    pthread_mutex_lock(&lock);
    assert(total_known);
    pthread_mutex_unlock(&lock);
    pthread_join(producer, NULL);
}
