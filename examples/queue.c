/* A bounded queue of ordinary pthreads code, with a producer and two consumers
 * that never stop. docs/tutorial.md takes it from a bug to a proof. */
#include <assert.h>
#include <pthread.h>
#include <unthread.h>

#define CAPACITY 2

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t not_empty = PTHREAD_COND_INITIALIZER;
static pthread_cond_t not_full = PTHREAD_COND_INITIALIZER;
static int items[CAPACITY], head, count;

/* An item is a number modulo 3, which keeps the states finite and still shows a wrong order. */
static int next_in, next_out;

static void put(void) {
    pthread_mutex_lock(&lock);
    while (count == CAPACITY) pthread_cond_wait(&not_full, &lock);
    items[(head + count++) % CAPACITY] = next_in;
    next_in = (next_in + 1) % 3;
    pthread_cond_signal(&not_empty);
    pthread_mutex_unlock(&lock);
}

static void take(void) {
    pthread_mutex_lock(&lock);
#ifdef RECHECK
    while (count == 0) pthread_cond_wait(&not_empty, &lock);
#else
    if (count == 0) pthread_cond_wait(&not_empty, &lock);
#endif
    count--;
    assert(count < 0 || items[head] == next_out);
    head = (head + 1) % CAPACITY;
    next_out = (next_out + 1) % 3;
    pthread_cond_signal(&not_full);
    pthread_mutex_unlock(&lock);
}

static void *consume(void *arg) {
    for (;;) take();
    return arg;
}

static bool bounded(void *arg) { return (void)arg, 0 <= count && count <= CAPACITY; }
static bool is_full(void *arg) { return (void)arg, count == CAPACITY; }
static bool has_room(void *arg) { return !is_full(arg); }
#ifdef DRAINS
static bool is_empty(void *arg) { return (void)arg, count == 0; }
#endif

int main(void) {
    unthread_observe("items[0]", &items[0], sizeof items[0]);
    unthread_observe("items[1]", &items[1], sizeof items[1]);
    unthread_observe("head", &head, sizeof head);
    unthread_observe("count", &count, sizeof count);
    unthread_observe("next_in", &next_in, sizeof next_in);
    unthread_observe("next_out", &next_out, sizeof next_out);
    unthread_always("bounded", bounded, NULL);
    unthread_leads_to("room again", is_full, has_room, NULL);
#ifdef DRAINS
    unthread_always_eventually("drains", is_empty, NULL);
#endif

    pthread_t consumers[2];
    for (int i = 0; i < 2; i++) pthread_create(&consumers[i], NULL, consume, NULL);
    for (;;) put();
}
