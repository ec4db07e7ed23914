/* A random model, from the seed in the first argument. Threads run short scripts of locks, waits, choices and racy
 * accesses. With a second argument they all run one script, and so are interchangeable. */
#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unthread.h>

enum { THREADS = 3, LENGTH = 2, VALUES = 3 };
enum { READ, WRITE, GUARDED, NESTED, WAIT, SIGNAL, BROADCAST, TAKE, CHOOSE, CHECK, TRY, KINDS };

static struct statement {
    int kind, place, value;
} scripts[THREADS][LENGTH];
static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static sem_t permits;
static int shared[2], forbidden[2], joined;
static unsigned long long bits;

static int draw(int bound) {
    bits = bits * 6364136223846793005u + 1442695040888963407u;
    return (int)(bits >> 33) % bound;
}

static void execute(struct statement at, int *seen) {
    pthread_mutex_t *lock = &locks[at.kind == WAIT ? 0 : at.place];
    int *cell = &shared[at.place];
    switch (at.kind) {
    case READ: unthread_step("read"), *seen = *cell; return;
    case WRITE: unthread_step("write"), *cell = (*seen + at.value) % VALUES; return;
    case CHOOSE: unthread_step("choose"), *seen = (int)unthread_choose(2); return;
    case CHECK: unthread_step("check"), assert(*seen != 2 || *cell != at.value); return;
    case SIGNAL: *cell = at.value, pthread_cond_signal(&changed); return;
    case BROADCAST: *cell = at.value, pthread_cond_broadcast(&changed); return;
    case TAKE: sem_wait(&permits), *seen = *cell, sem_post(&permits); return;
    }
    if (at.kind != TRY) pthread_mutex_lock(lock);
    else if (pthread_mutex_trylock(lock) != 0) return;
    if (at.kind == WAIT && *cell == at.value) pthread_cond_wait(&changed, lock);
    if (at.kind == NESTED) pthread_mutex_lock(&locks[!at.place]), pthread_mutex_unlock(&locks[!at.place]);
    *cell = (*cell + at.value) % VALUES;
    pthread_mutex_unlock(lock);
    *seen = shared[!at.place];
}

static void *run_script(void *script) {
    struct {
        int next, seen;
    } my = {0, 0};
    unthread_observe("my", &my, sizeof my);
    for (; my.next < LENGTH; my.next++) execute(((struct statement *)script)[my.next], &my.seen);
    return NULL;
}

static bool is_allowed(void *arg) { return arg || shared[0] != forbidden[0] || shared[1] != forbidden[1]; }

int main(int argc, char **argv) {
    bits = strtoull(argv[1], NULL, 10);
    draw(1);
    int kinds = draw(6) ? TRY : KINDS;
    for (int thread = 0; thread < THREADS; thread++)
        for (int index = 0; index < LENGTH; index++) {
            struct statement *statement = &scripts[thread][index];
            statement->kind = draw(3) ? draw(kinds) : GUARDED;
            statement->place = draw(2);
            statement->value = 1 + draw(2);
        }
    for (int place = 0; place < 2; place++) forbidden[place] = 1 + draw(2);
    int has_invariant = draw(3) == 0, checked_join = draw(2 * THREADS), checked_value = draw(VALUES);
    int count = draw(3) ? THREADS : 2;
    sem_init(&permits, 0, 2);
    unthread_observe("shared", shared, sizeof shared);
    unthread_observe("joined", &joined, sizeof joined);
    if (has_invariant) unthread_always("allowed", is_allowed, NULL);

    pthread_t threads[THREADS];
    for (int thread = 0; thread < count; thread++)
        pthread_create(&threads[thread], NULL, run_script, scripts[argc > 2 ? 0 : thread]);
    for (; joined < count; joined++) {
        pthread_join(threads[joined], NULL);
        assert(joined != checked_join || shared[0] != checked_value || shared[1] != 0);
    }
}
