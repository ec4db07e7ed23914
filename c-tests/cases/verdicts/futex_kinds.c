// futex(2) and futex_waitv(2): priority inheritance, and a wait on several words. With an argument, on shared memory.
#include "check.h"
#include <linux/futex.h>
#include <sys/mman.h>

static atomic_uint *words;
static atomic_int tid;
static int flag;
static volatile int total;

static long futex(atomic_uint *word, int command, int value, const void *time, atomic_uint *other, int third) {
    return syscall(SYS_futex, word, command | flag, value, time, other, third);
}

static void lock(void) {
    unsigned unowned = 0;
    if (!atomic_compare_exchange_strong(words, &unowned, gettid())) assert(futex(words, FUTEX_LOCK_PI, 0, 0, 0, 0) == 0);
    assert((pid_t)(*words & FUTEX_TID_MASK) == gettid());
}

static void unlock(void) {
    unsigned mine = gettid();
    if (!atomic_compare_exchange_strong(words, &mine, 0)) assert(futex(words, FUTEX_UNLOCK_PI, 0, 0, 0, 0) == 0);
}

static void *add(void *arg) {
    for (int round = 0; round < 3; round++) {
        lock();
        int seen = total;
        sched_yield();
        total = seen + 1;
        unlock();
    }
    return arg;
}

static void *refused(void *arg) {
    FAILS(futex(words, FUTEX_TRYLOCK_PI, 0, 0, 0, 0), EAGAIN);
    FAILS(futex(words, FUTEX_UNLOCK_PI, 0, 0, 0, 0), EPERM);
    FAILS(futex(words, FUTEX_LOCK_PI, 0, &(struct timespec){1, 0}, 0, 0), ETIMEDOUT);
    return arg;
}

static void *requeued(void *arg) {
    tid = gettid();
    assert(futex(words + 1, FUTEX_WAIT_REQUEUE_PI, 0, 0, words, 0) == 0 && (pid_t)(*words & FUTEX_TID_MASK) == gettid());
    unlock();
    return arg;
}

static void *dies_holding(void *arg) {
    lock();
    words[1] = 1;
    await_blocked(&tid);
    return arg;
}

static long wait_on_both(unsigned expected, struct timespec *until) {
    struct futex_waitv both[2] = {{expected, (uintptr_t)(words + 2), FUTEX_32 | flag, 0}, {0, (uintptr_t)(words + 3), FUTEX_32 | flag, 0}};
    return syscall(SYS_futex_waitv, both, 2, 0, until, CLOCK_MONOTONIC);
}

static void *waits_on_both(void *arg) {
    tid = gettid();
    assert(wait_on_both(0, NULL) == 1);
    return arg;
}

int main(int argc, char **argv) {
    (void)argv;
    flag = argc > 1 ? 0 : FUTEX_PRIVATE_FLAG;
    words = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | (flag ? MAP_PRIVATE : MAP_SHARED), -1, 0);
    pthread_t adders[] = {start(add, NULL), start(add, NULL), start(add, NULL)};
    for (int index = 0; index < 3; index++) pthread_join(adders[index], NULL);
    assert(total == 9 && *words == 0);

    lock();
    FAILS(futex(words, FUTEX_LOCK_PI, 0, 0, 0, 0), EDEADLK);
    pthread_join(start(refused, NULL), NULL);
    pthread_t thread = start(requeued, NULL);
    await_blocked(&tid);
    assert(futex(words + 1, FUTEX_CMP_REQUEUE_PI, 1, 0, words, 0) == 1);
    unlock();
    pthread_join(thread, NULL);

    FAILS(wait_on_both(1, NULL), EAGAIN);
    FAILS(wait_on_both(0, &(struct timespec){1, 0}), ETIMEDOUT);
    tid = 0;
    thread = start(waits_on_both, NULL);
    await_blocked(&tid);
    assert(futex(words + 3, FUTEX_WAKE, 1, 0, 0, 0) == 1);
    pthread_join(thread, NULL);

    if (!flag) return 0;
    tid = 0;
    thread = start(dies_holding, NULL);
    while (!words[1]) usleep(1000);
    tid = gettid();
    lock();
    assert(*words & FUTEX_OWNER_DIED);
    pthread_join(thread, NULL);
}
