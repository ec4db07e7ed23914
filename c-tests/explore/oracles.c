/* Programs whose numbers of traces are known: `oracles NAME N [K]`. Those about memory need `unthread cc`. */
#include "../test.h"

#include <stdatomic.h>
#include <unthread.h>

enum { MOST_THREADS = 32, SLOTS = 128, BLOCKS = 26 };

static long size, rounds;
static pthread_mutex_t locks[SLOTS];
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static sem_t semaphore;
static bool taken[SLOTS];
static atomic_long cells[MOST_THREADS];
static char order[64];
static size_t turns;

static void mutex(long me) {
    (void)me;
    for (long round = 0; round < rounds; round++) {
        OK(pthread_mutex_lock(&locks[0]));
        OK(pthread_mutex_unlock(&locks[0]));
    }
}

static void philosopher(long me) {
    pthread_mutex_t *left = &locks[me], *right = &locks[(me + 1) % size];
    OK(pthread_mutex_lock(left));
    OK(pthread_mutex_lock(right));
    OK(pthread_mutex_unlock(right));
    OK(pthread_mutex_unlock(left));
}

static void claim_from(long slot, long slots) {
    for (bool claimed = false; !claimed; slot = (slot + 1) % slots) {
        OK(pthread_mutex_lock(&locks[slot]));
        claimed = !taken[slot];
        taken[slot] = true;
        OK(pthread_mutex_unlock(&locks[slot]));
    }
}

static void indexer(long me) {
    for (long message = 1; message <= 4; message++) claim_from(7 * (11 * message + me) % SLOTS, SLOTS);
}

static void filesystem(long me) {
    OK(pthread_mutex_lock(&locks[BLOCKS + me]));
    claim_from(2 * me % BLOCKS, BLOCKS);
    OK(pthread_mutex_unlock(&locks[BLOCKS + me]));
}

static void try_lock(long me) {
    if ((me == 0 ? pthread_mutex_lock : pthread_mutex_trylock)(&locks[0]) == 0) OK(pthread_mutex_unlock(&locks[0]));
}

static void read_or_write(long me) {
    OK((me < rounds ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&rwlock));
    OK(pthread_rwlock_unlock(&rwlock));
}

static void semaphore_lock(long me) {
    (void)me;
    OK(sem_wait(&semaphore));
    OK(sem_post(&semaphore));
}

static void reader(long me) {
    if (me == 0) atomic_store(&cells[0], 1);
    else (void)atomic_load(&cells[0]);
}

static void last_zero(long me) {
    if (me > 0) atomic_store(&cells[me], atomic_load(&cells[me - 1]) + 1);
    else
        for (long at = size; atomic_load(&cells[at]) != 0;) at--;
}

static void fibonacci(long me) {
    for (long round = 0; round < (me < 2 ? size : 1); round++) {
        long sum = atomic_load(&cells[0]);
        sum += atomic_load(&cells[1]);
        if (me < 2) atomic_store(&cells[me], sum);
    }
}

static void stepper(long me) {
    for (long round = 0; round < rounds; round++) {
        unthread_step("sign");
        order[turns++] = (char)('a' + me);
    }
}

static void nested_choice(long me) {
    (void)me;
    static const uint32_t widths[] = {5, 7, 11};
    uint32_t first = unthread_choose(2), second = unthread_choose(first ? 13 : 3);
    uint32_t third = unthread_choose(first ? 17 : widths[second]);
    snprintf(order, sizeof order, "%u %u %u", first, second, third);
}

static void (*body)(long me);

static void *run_body(void *me) {
    body((long)me);
    return NULL;
}

int main(int count, char **words) {
    assert(count >= 3);
    size = atol(words[2]);
    rounds = count > 3 ? atol(words[3]) : 1;
    const struct {
        const char *name;
        void (*body)(long me);
        long threads;
    } programs[] = {
        {"mutex", mutex, size},          {"philosophers", philosopher, size},
        {"indexer", indexer, size},      {"filesystem", filesystem, size},
        {"trylock", try_lock, size + 1}, {"rwlock", read_or_write, size + rounds},
        {"readers", reader, size + 1},   {"semaphore", semaphore_lock, size},
        {"fib_bench", fibonacci, 3},     {"lastzero", last_zero, size + 1},
        {"steps", stepper, size},        {"choice", nested_choice, 1},
    };
    size_t chosen = 0;
    while (strcmp(programs[chosen].name, words[1]) != 0) assert(++chosen < sizeof programs / sizeof *programs);
    body = programs[chosen].body;
    OK(sem_init(&semaphore, 0, 1));

    pthread_t threads[MOST_THREADS];
    for (long me = 0; me < programs[chosen].threads; me++) threads[me] = spawn(run_body, (void *)me);
    for (long me = 0; me < programs[chosen].threads; me++) join(threads[me]);
    if (order[0]) puts(order);
}
