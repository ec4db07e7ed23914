/* Two processes of two threads each use every kind of process-shared object, and a named semaphore. */
#include "../io/io.h"

#include <sys/mman.h>

enum { ROUNDS = 5, PARTIES = 4 };
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_rwlock_t rwlock;
    pthread_barrier_t barrier;
    pthread_spinlock_t spin;
    sem_t unnamed;
    int counts[4], turn;
} *shared;
static sem_t *named;

static void count_slowly(int *count) {
    int seen = *count;
    sched_yield();
    *count = seen + 1;
}

static void *take_part(void *letter) {
    for (int round = 0; round < ROUNDS; round++) {
        OK(pthread_mutex_lock(&shared->mutex));
        while (shared->turn % PARTIES != *(char *)letter - 'a') OK(pthread_cond_wait(&shared->changed, &shared->mutex));
        count_slowly(&shared->turn);
        OK(pthread_cond_broadcast(&shared->changed));
        OK(pthread_mutex_unlock(&shared->mutex));
        pthread_barrier_wait(&shared->barrier);
        OK(pthread_rwlock_wrlock(&shared->rwlock));
        count_slowly(&shared->counts[0]);
        OK(pthread_rwlock_unlock(&shared->rwlock));
        OK(pthread_spin_lock(&shared->spin));
        count_slowly(&shared->counts[1]);
        OK(pthread_spin_unlock(&shared->spin));
        for (int i = 0; i < 2; i++) {
            OK(sem_wait(i ? named : &shared->unnamed));
            count_slowly(&shared->counts[2 + i]);
            OK(sem_post(i ? named : &shared->unnamed));
        }
    }
    return NULL;
}

#define INIT_SHARED(kind, ...)                                                    \
    do {                                                                          \
        pthread_##kind##attr_t attributes;                                        \
        OK(pthread_##kind##attr_init(&attributes));                               \
        OK(pthread_##kind##attr_setpshared(&attributes, PTHREAD_PROCESS_SHARED)); \
        OK(pthread_##kind##_init(__VA_ARGS__));                                   \
    } while (0)

/* A condition variable of this process goes with a shared mutex too. */
static void *take_turn(void *letter) {
    static pthread_cond_t own = PTHREAD_COND_INITIALIZER;
    OK(pthread_mutex_lock(&shared->mutex));
    while (shared->turn % PARTIES != *(char *)letter - 'a') OK(pthread_cond_wait(&own, &shared->mutex));
    shared->turn++;
    OK(pthread_cond_broadcast(&own));
    OK(pthread_mutex_unlock(&shared->mutex));
    return NULL;
}

static void *end_holding(void *way) {
    OK(pthread_mutex_lock(&shared->mutex));
    if (*(char *)way == 'e') _exit(0);
    if (*(char *)way == 'k') raise(SIGTERM);
    return NULL;
}

static void recover(void) {
    RETURNS(EOWNERDEAD, pthread_mutex_lock(&shared->mutex));
    OK(pthread_mutex_consistent(&shared->mutex));
    OK(pthread_mutex_unlock(&shared->mutex));
}

/* The owner is a thread that returns, or any thread of a child that exits or is killed. */
static void *outlive_owners(void *arg) {
    join(spawn(end_holding, "r"));
    recover();
    for (int i = 0; i < 4; i++) {
        char *way = i % 2 ? "k" : "e";
        pid_t child = fork();
        if (!child) i < 2 ? end_holding(way) : join(spawn(end_holding, way));
        RETURNS(i % 2 ? 128 + SIGTERM : 0, exit_status_of(child));
        recover();
    }
    return arg;
}

int main(void) {
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    INIT_SHARED(mutex, &shared->mutex, &attributes);
    INIT_SHARED(cond, &shared->changed, &attributes);
    INIT_SHARED(rwlock, &shared->rwlock, &attributes);
    INIT_SHARED(barrier, &shared->barrier, &attributes, PARTIES);
    OK(pthread_spin_init(&shared->spin, PTHREAD_PROCESS_SHARED));
    OK(sem_init(&shared->unnamed, 1, 1));
    char name[64];
    snprintf(name, sizeof name, "/unthread-test-%d", getpid());
    assert((named = sem_open(name, O_CREAT | O_EXCL, 0600, 1)) != SEM_FAILED);
    OK(sem_unlink(name));

    pid_t child = fork();
    for_each_letter(child ? "ac" : "bd", take_part);
    if (!child) _exit(0);
    RETURNS(0, exit_status_of(child));
    for (int i = 0; i < 4; i++) RETURNS(ROUNDS * PARTIES, shared->counts[i]);
    OK(sem_wait(named));
    TIMES_OUT(-1, CLOCK_REALTIME, sem_timedwait(named, deadline));
    OK(sem_close(named));
    for_each_letter("cba", take_turn);

    pthread_mutexattr_t robust;
    OK(pthread_mutexattr_init(&robust));
    OK(pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED));
    OK(pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST));
    OK(pthread_mutexattr_setprotocol(&robust, PTHREAD_PRIO_INHERIT));
    OK(pthread_mutex_destroy(&shared->mutex));
    OK(pthread_mutex_init(&shared->mutex, &robust));
    outlive_owners(NULL);
    join(spawn(outlive_owners, NULL));
}
