/* Programs that observe their state and use the rest of POSIX too. The first argument names one. */
#include <assert.h>
#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>

#include "../../examples/model.h"

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t seats;
static int value, inside, ends[2];
static atomic_int counter;
static bool broken;

static bool is_set(void *arg) { return *(int *)arg != 0; }
static bool is_clear(void *arg) { return *(int *)arg == 0; }
static bool below_three(void *arg) { return *(int *)arg < 3; }

/* Endless, with a semaphore, a read-write lock, the heap and output. */
static void *take_seat(void *arg) {
    for (;;) {
        sem_wait(&seats);
        assert(++inside <= 2);
        char *note = strdup("seated");
        pthread_rwlock_rdlock(&table);
        puts(note);
        free(note);
        pthread_rwlock_unlock(&table);
        inside--;
        sem_post(&seats);
    }
    return arg;
}

static void semaphore(void) {
    sem_init(&seats, 0, broken ? 3 : 2);
    run_threads(3, take_seat);
}

static void *pass_barrier(void *arg) {
    for (;;) {
        unthread_step("arrive");
        value |= 1 << (intptr_t)arg;
        pthread_barrier_wait(&barrier);
        assert(value & 1 << (1 - (intptr_t)arg));
        if (!broken) pthread_barrier_wait(&barrier);
        value &= ~(1 << (intptr_t)arg);
    }
    return NULL;
}

static void barriers(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    run_threads(2, pass_barrier);
}

static void *lock_both(void *arg) {
    int first = broken && arg;
    for (;;) {
        pthread_mutex_lock(&locks[first]);
        pthread_mutex_lock(&locks[!first]);
        value = !value;
        pthread_mutex_unlock(&locks[!first]);
        pthread_mutex_unlock(&locks[first]);
    }
    return NULL;
}

static void cycle(void) {
    unthread_always_eventually("toggles", is_set, &value);
    run_threads(2, lock_both);
}

static void *toggle(void *arg) {
    unthread_step("toggle");
    value = !value;
    return arg;
}

/* Threads come and go for ever. */
static void late_threads(void) {
    unthread_always_eventually("toggles", is_set, &value);
    for (;;) {
        run_threads(broken ? 0 : 2, toggle);
        unthread_step("again");
    }
}

static void *signal_soon(void *arg) {
    usleep(1000);
    pthread_mutex_lock(&locks[0]);
    value = 1;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&locks[0]);
    return arg;
}

/* A long timeout is not taken while the other thread can still act, but a short one is. */
static void timeout(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, signal_soon, NULL);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += broken ? 0 : 10;
    pthread_mutex_lock(&locks[0]);
    while (!value) assert(pthread_cond_timedwait(&changed, &locks[0], &deadline) == 0);
    pthread_mutex_unlock(&locks[0]);
    pthread_join(thread, NULL);
}

static void *signal_late(void *arg) {
    for (inside = 0; inside < (broken ? 12 : 8); inside++) sleep(1);
    return signal_soon(arg);
}

static void *beat(void *arg) {
    for (;;) usleep(10000);
    return arg;
}

static void wait_ten_seconds(void *(*signaller)(void *)) {
    pthread_t thread;
    struct timespec deadline;
    pthread_mutex_lock(&locks[0]);
    pthread_create(&thread, NULL, signaller, NULL);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 10;
    while (!value) assert(pthread_cond_timedwait(&changed, &locks[0], &deadline) == 0);
    pthread_mutex_unlock(&locks[0]);
}

/* Sleeps add up: eight end before the timeout, and twelve do not. */
static void sleeps(void) { wait_ten_seconds(signal_late); }

/* An endless ticker brings no timeout about while the signaller can run. */
static void heartbeat(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, beat, NULL);
    wait_ten_seconds(broken ? beat : signal_soon);
}

static void *work_until_told(void *arg) {
    while (!inside) toggle(NULL);
    return arg;
}

/* A sleeper has to wake, although another thread is always busy. */
static void sleeper(void) {
    pthread_t thread;
    unthread_eventually("told", is_set, &inside);
    pthread_create(&thread, NULL, work_until_told, NULL);
    sleep(5);
    inside = !broken;
    pthread_join(thread, NULL);
}

static void *spin(void *arg) {
    if (arg && !broken) value = 1;
    while (!value) sched_yield();
    return NULL;
}

static void spinners(void) { run_threads(2, spin); }

static void *add_atomically(void *arg) {
    if (broken)
        counter = counter + 1;
    else
        counter++;
    return arg;
}

static void atomics(void) {
    OBSERVE(counter);
    run_threads(2, add_atomically);
    assert(counter == 2);
}

static void *send_byte(void *arg) {
    unthread_step("send");
    value++;
    assert(write(ends[1], "x", 1) == 1);
    return arg;
}

/* The kernel holds part of the state, which only a replay brings back. */
static void pipes(void) {
    char bytes[4];
    assert(pipe(ends) == 0);
    run_threads(2, send_byte);
    assert(read(ends[0], bytes, sizeof bytes) == 2 + broken);
}

static void *read_value(void *arg) {
    unthread_step("read");
    return (char *)arg + value;
}

/* What a thread has returned is part of the state until it is joined. */
static void results(void) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, read_value, NULL);
    unthread_step("raise");
    value = 1 + broken;
    unthread_step("lower");
    value = 0;
    unthread_step("join");
    pthread_join(thread, &result);
    assert((intptr_t)result < 2);
}

/* The heap's end differs from state to state, and malloc moves it both ways. */
static void *hoard(void *arg) {
    enum { BLOCKS = 3, SIZE = 100000 };
    char *volatile blocks[BLOCKS], mark = (char)(1 + (intptr_t)arg);
    int held = 0;
    OBSERVE(held);
    for (; held < BLOCKS; held++) {
        unthread_step("allocate");
        blocks[held] = memset(malloc(SIZE), mark, SIZE);
        value++;
    }
    while (held > 0) {
        unthread_step("free");
        char *block = blocks[--held];
        assert(block[0] == mark && block[SIZE - 1] == mark && value-- <= 2 * BLOCKS - broken);
        free(block);
    }
    return NULL;
}

static void growing_heap(void) { run_threads(2, hoard); }

/* It follows from `value`, so it need not be observed. Only its first cache line changes early in the search. */
static _Alignas(128) int marks[32];

static void *count_and_mark(void *arg) {
    for (int *mine = arg ? &inside : &value; *mine < (arg ? 100 : 300); ++*mine) {
        unthread_step("count");
        assert(marks[16] == (value > 280 + broken));
        if (!arg) marks[16 * (value == 280)] = 1;
    }
    return NULL;
}

static void late_change(void) { run_threads(2, count_and_mark); }

static __attribute__((noinline)) void watch(int *level) {
    unthread_observe("level", level, sizeof *level);
    unthread_always("few", below_three, level);
    unthread_eventually_always("raised", is_set, level);
    unthread_step("raise");
    *level = !broken;
    unthread_step("rest");
}

static __attribute__((noinline)) void watch_a_local(void) {
    int level = 0;
    watch(&level);
}

static __attribute__((noinline)) void reuse_the_stack(void) {
    volatile int junk[64];
    for (int i = 0; i < 64; i++) junk[i] = broken ? 1 : 99;
    unthread_step("reuse");
    (void)junk[0];
}

/* A property keeps its last truth once its argument is gone. */
static void dead_frame(void) {
    watch_a_local();
    reuse_the_stack();
    unthread_step("end");
}

static void freed_block(void) {
    int *level = calloc(1, sizeof *level);
    watch(level);
    free(level);
    int *volatile reused = malloc(sizeof *reused);
    *reused = broken ? 1 : 99;
    unthread_step("end");
}

static void helper(void) { unthread_step("same"); }

/* Only the chain of calls tells these states apart. */
static void call_chains(void) {
    void (*volatile call)(void) = helper;
    call();
    call();
    call();
    value = broken;
    unthread_always("clear", is_clear, &value);
}

static void hidden_counter(void) {
    unthread_eventually("done", is_set, &value);
    for (volatile int hidden = 0; hidden < 40; hidden++) unthread_step("count");
    value = 1;
}

static void *count_up(void *arg) {
    int mine = 0;
    OBSERVE(mine);
    for (;;) {
        pthread_mutex_lock(&locks[0]);
        value += mine == 2 ? -1 : mine;
        mine = (mine + 1) % 3;
        pthread_mutex_unlock(&locks[0]);
    }
    return arg;
}

static void replicas(void) {
    pthread_t thread;
    if (broken) unthread_always("few", below_three, &value);
    for (int i = 0; i < 4; i++) pthread_create(&thread, NULL, count_up, NULL);
    pthread_exit(NULL);
}

static void *count_once(void *arg) {
    pthread_mutex_lock(&locks[0]);
    value++;
    pthread_mutex_unlock(&locks[0]);
    return arg;
}

/* The usual shape: they are joined in order. The broken one looks at the count after the first join. */
static void joined_replicas(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, count_once, NULL);
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        if (!broken || i > 0) continue;
        int seen = value;
        unthread_step("look");
        assert(value == seen);
    }
}

/* The broken one counts on all threads having ended once the first is joined. No step lies between the joins. */
static void early_reader(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, count_once, NULL);
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
        assert(value >= (broken ? 3 : i + 1));
    }
}

/* Late in a long search, and rarely, one branch sets unobserved memory and clears it a step later. The other branch
 * must never see it. */
static void rare_write(void) {
    static int pages[8][1024];
    for (; value < 12000; value++) {
        unthread_step("branch");
        inside = (int)unthread_choose(2);
        if (value % 1009 == 0 && inside) pages[value % 8][value % 1024] = 1;
        unthread_step("look");
        assert(pages[value % 8][value % 1024] == (value % 1009 == 0 && inside));
        pages[value % 8][value % 1024] = inside = 0;
    }
}

static void *back_off(void *arg) {
    int first = (int)(intptr_t)arg % 2;
    for (;;) {
        pthread_mutex_lock(&locks[first]);
        if (pthread_mutex_trylock(&locks[!first]) == 0) break;
        pthread_mutex_unlock(&locks[first]);
    }
    pthread_mutex_unlock(&locks[0]);
    pthread_mutex_unlock(&locks[1]);
    return NULL;
}

static void dodgers(void) { run_threads(2, back_off); }

static void *count_for_ever(void *arg) {
    int count = 0;
    OBSERVE(count);
    for (;; count++) unthread_step("count");
    return arg;
}

static void widening(void) { run_threads(4, count_for_ever); }

static void unbounded(void) {
    for (;; value++) unthread_step("count");
}

static void assumption(void) {
    unthread_step("choose");
    value = (int)unthread_choose(5);
    if (!broken) unthread_assume(value < 3);
    unthread_always("small", below_three, &value);
}

static bool locks_first(void *arg) { return pthread_mutex_lock(arg) == 0; }
static void impure_predicate(void) { unthread_await("lock", locks_first, &locks[0]); }

static void two_invariants(void) {
    unthread_always("clear", is_clear, &value);
    unthread_always("few", below_three, &value);
    while (value < 4) unthread_step("count"), value++;
    assert(!"reached");
}

/* A child's end is not the program's. */
static void forks(void) {
    unthread_eventually("done", is_set, &value);
    if (fork() == 0) exit(0);
    int status;
    assert(wait(&status) > 0 && status == 0);
    value = !broken;
}

#define PROGRAM(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} programs[] = {
    PROGRAM(semaphore), PROGRAM(barriers), PROGRAM(cycle), PROGRAM(late_threads), PROGRAM(timeout), PROGRAM(sleeper),
    PROGRAM(spinners), PROGRAM(atomics), PROGRAM(pipes), PROGRAM(forks), PROGRAM(replicas), PROGRAM(hidden_counter),
    PROGRAM(call_chains), PROGRAM(unbounded), PROGRAM(assumption), PROGRAM(impure_predicate), PROGRAM(two_invariants),
    PROGRAM(sleeps), PROGRAM(heartbeat), PROGRAM(results), PROGRAM(growing_heap), PROGRAM(late_change),
    PROGRAM(joined_replicas), PROGRAM(dead_frame), PROGRAM(freed_block), PROGRAM(early_reader),
    PROGRAM(rare_write), PROGRAM(dodgers), PROGRAM(widening),
};

int main(int argc, char **argv) {
    assert(argc > 1);
    broken = has_word(argv, "broken");
    OBSERVE(value);
    OBSERVE(inside);
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++)
        if (strcmp(argv[1], programs[i].name) == 0) return programs[i].run(), 0;

    /* The state is in main's frame, and changes after the last step. */
    assert(strcmp(argv[1], "locals_of_main") == 0);
    volatile int done = 0;
    OBSERVE(done);
    unthread_eventually_always("done", is_set, (int *)&done);
    run_threads(2, toggle);
    done = !broken;
    return 0;
}
