/* Two threads add to a counter; only one takes the lock. */
#include "../together.h"

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int counter;

static void careful(void) {
    pthread_mutex_lock(&lock);
    counter++; /* races */
    pthread_mutex_unlock(&lock);
}

static void hasty(void) {
    IF_FIXED(pthread_mutex_lock(&lock));
    counter++; /* races */
    IF_FIXED(pthread_mutex_unlock(&lock));
}

int main(void) { TOGETHER(careful, hasty); }
