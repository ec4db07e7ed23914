/* A result is written after it has been announced. */
#include "../together.h"

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
int ready, result;

static void announce(void) {
    pthread_mutex_lock(&lock);
    ready = 1;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
}

static void produce(void) {
    BROKEN_OR_FIXED(announce(), (void)0);
    result = 42; /* races */
    IF_FIXED(announce());
}

static void consume(void) {
    pthread_mutex_lock(&lock);
    while (!ready) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    sink = result; /* races */
}

int main(void) { TOGETHER(consume, produce); }
