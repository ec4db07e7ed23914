/* Fails if the sleeper wakes while another thread is inside, or with no delay at all if the three others meet. */
#include <assert.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int inside;

static void *enter(void *nap) {
    if (nap) usleep(5000);
    pthread_mutex_lock(&lock);
    inside += nap ? 2 : 1;
    assert(inside < 3);
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
    inside -= nap ? 2 : 1;
    pthread_mutex_unlock(&lock);
    return nap;
}

int main(void) {
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) pthread_create(&threads[index], NULL, enter, index ? NULL : &inside);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
}
