/* Two threads wait for each other while a third keeps the process busy. */
#include "../test.h"

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_hold_one;

static void *take_both(void *letter) {
    int own = *(char *)letter - 'a';
    pthread_mutex_lock(&locks[own]);
    pthread_barrier_wait(&both_hold_one);
    sleep(10 * own); /* the report is then the same on every schedule */
    pthread_mutex_lock(&locks[1 - own]);
    return NULL;
}

int main(void) {
    pthread_barrier_init(&both_hold_one, NULL, 2);
    spawn(take_both, "a");
    spawn(take_both, "b");
    while (true) sleep(3);
}
