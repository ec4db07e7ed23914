/* Programs whose bug hides behind two states that are easily taken for one. The first argument names a program. */
#include <assert.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

#include "../../examples/model.h"

static int value, rounds;
static bool broken;

/* The states that differ come long before the bug, and only one of many ways leads there. */
static void guess_digits(void) {
    for (rounds = 0; rounds < 8; rounds++) {
        unthread_step("guess");
        if ((int)unthread_choose(8) != 7 - rounds) exit(0);
    }
}

static bool rarely(void) {
    unthread_step("toss");
    return unthread_choose(2) && broken;
}

static void fail(int number) { assert(number == 0); }

static sigset_t only(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

static void pending(bool for_process) {
    sigset_t set = only(SIGUSR1);
    signal(SIGUSR1, fail);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    if (rarely()) for_process ? kill(getpid(), SIGUSR1) : raise(SIGUSR1);
    guess_digits();
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static void thread_signal(void) { pending(false); }
static void process_signal(void) { pending(true); }

static void mask(void) {
    sigset_t set = only(SIGUSR1);
    signal(SIGUSR1, fail);
    pthread_sigmask(rarely() ? SIG_UNBLOCK : SIG_BLOCK, &set, NULL);
    guess_digits();
    raise(SIGUSR1);
}

static void handler(void) {
    signal(SIGUSR1, rarely() ? fail : SIG_IGN);
    guess_digits();
    raise(SIGUSR1);
}

static void ignore(int number) { (void)number; }

static void action_flags(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = rarely() ? SA_RESETHAND : 0}, NULL);
    guess_digits();
    raise(SIGUSR1);
    raise(SIGUSR1);
}

#define DESTROYED(name, type, initialise, destroy, use) \
    static void name(void) {                            \
        type storage, *object = &storage;               \
        initialise;                                     \
        if (rarely()) destroy(object);                  \
        guess_digits();                                 \
        use(object);                                    \
    }
DESTROYED(dead_mutex, pthread_mutex_t, pthread_mutex_init(object, NULL), pthread_mutex_destroy, pthread_mutex_lock)
DESTROYED(dead_spin, pthread_spinlock_t, pthread_spin_init(object, 0), pthread_spin_destroy, pthread_spin_lock)
DESTROYED(dead_cond, pthread_cond_t, pthread_cond_init(object, NULL), pthread_cond_destroy, pthread_cond_signal)
DESTROYED(dead_rwlock, pthread_rwlock_t, pthread_rwlock_init(object, NULL), pthread_rwlock_destroy, pthread_rwlock_rdlock)
DESTROYED(dead_semaphore, sem_t, sem_init(object, 0, 0), sem_destroy, sem_post)
DESTROYED(dead_barrier, pthread_barrier_t, pthread_barrier_init(object, NULL, 1), pthread_barrier_destroy, pthread_barrier_wait)

static void parties(void) {
    static pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 1 + rarely());
    guess_digits();
    pthread_barrier_wait(&barrier);
}

static void mutex_kind(void) {
    static pthread_mutex_t mutex;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, rarely() ? PTHREAD_MUTEX_ERRORCHECK : PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&mutex, &attributes);
    guess_digits();
    assert(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_lock(&mutex) == 0);
}

static void count_down(int *count) {
    if (!rarely()) __atomic_sub_fetch(count, 1, __ATOMIC_SEQ_CST);
    guess_digits();
    assert(__atomic_load_n(count, __ATOMIC_SEQ_CST) == 0);
}

static void local_latch(void) { count_down(&(int){1}); }

static void heap_latch(void) {
    int *count = malloc(sizeof *count);
    *count = 1;
    count_down(count);
    free(count);
}

static void futex_value(void) {
    int expected = !rarely();
    syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, expected, NULL);
}

static void key_value(void) {
    pthread_key_t key;
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, rarely() ? &value : &rounds);
    guess_digits();
    assert(pthread_getspecific(key) == &rounds);
}

static void pass_message(int reader, int writer) {
    uint64_t message = 1 + rarely();
    /* Unlike `write`, this is no scheduling point, at which the message would be in a local that is not observed. */
    assert(dprintf(writer, "%c%c%c%c%c%c%c%c", (int)message, 0, 0, 0, 0, 0, 0, 0) == sizeof message);
    guess_digits();
    assert(read(reader, &message, sizeof message) > 0 && message == 1);
}

static int ends[2];
static void in_pipe(void) { assert(pipe(ends) == 0), pass_message(ends[0], ends[1]); }
static void in_socket(void) { socketpair(AF_UNIX, SOCK_STREAM, 0, ends), pass_message(ends[0], ends[1]); }
static void in_later_message(int type) {
    assert(socketpair(AF_UNIX, type, 0, ends) == 0 && write(ends[1], "first", 5) == 5);
    uint64_t message = 1 + rarely();
    assert(dprintf(ends[1], "%c", (int)message) == 1);
    guess_digits();
    assert(read(ends[0], &message, sizeof message) == 5 && read(ends[0], &message, 1) == 1 && (char)message == 1);
}

static void in_datagram(void) { in_later_message(SOCK_DGRAM); }
static void in_packet(void) { in_later_message(SOCK_SEQPACKET); }
static void in_eventfd(void) { ends[0] = eventfd(0, 0), pass_message(ends[0], ends[0]); }

static void shared_semaphore(void) {
    sem_t *semaphore = mmap(NULL, sizeof *semaphore, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!broken) unthread_observe("semaphore", semaphore, sizeof *semaphore);
    sem_init(semaphore, 1, !rarely());
    guess_digits();
    assert(sem_trywait(semaphore) == 0);
}

static void periodic(void) {
    signal(SIGALRM, ignore);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_sec = 1, .it_interval.tv_sec = !rarely()}, NULL);
    guess_digits();
    pause();
    pause();
}

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void *await_change(void *arg) {
    pthread_mutex_lock(&guard);
    value = 1;
    pthread_cond_wait(&changed, &guard);
    assert(value != 2);
    pthread_mutex_unlock(&guard);
    return arg;
}

static bool is_one(void *arg) { return *(int *)arg == 1; }

/* Whether the waiter was signalled before it was cancelled decides whether its wait returns. */
static void cancelled_waiter(void) {
    pthread_t waiter;
    pthread_create(&waiter, NULL, await_change, NULL);
    unthread_await("waiting", is_one, &value);
    pthread_mutex_lock(&guard);
    if (rarely()) pthread_cond_signal(&changed), unthread_step("linger"), unthread_step("linger");
    pthread_cancel(waiter);
    /* Sleeping lets the waiter come to the mutex. */
    sleep(1);
    guess_digits();
    value = 2;
    pthread_mutex_unlock(&guard);
    pthread_join(waiter, NULL);
}

/* Two threads that are alike, except that the shared state names one of them. */
static uintptr_t chosen;
static int arrived;

static bool is_two(void *arg) { return *(int *)arg == 2; }

static void *be_chosen(void *by_handle) {
    int local;
    if (arrived++ == 0) chosen = by_handle ? pthread_self() : (uintptr_t)&local;
    unthread_await("arrived", is_two, &arrived);
    if (value++ == 0) for (;;) unthread_step("first");
    guess_digits();
    assert(!broken || chosen != (by_handle ? pthread_self() : (uintptr_t)&local));
    exit(0);
}

static void choose_thread(void *by_handle) {
    OBSERVE(chosen);
    OBSERVE(arrived);
    pthread_t thread;
    pthread_create(&thread, NULL, be_chosen, by_handle);
    unthread_await("chosen", is_one, &arrived);
    pthread_create(&thread, NULL, be_chosen, by_handle);
    pthread_exit(NULL);
}

static void named_by_handle(void) { choose_thread(&chosen); }
static void named_by_local(void) { choose_thread(NULL); }

static __attribute__((noinline)) void *lock_own(void *arg) {
    pthread_mutex_t own;
    pthread_mutex_init(&own, NULL);
    pthread_mutex_lock(&own);
    value++;
    pthread_mutex_unlock(&own);
    pthread_mutex_destroy(&own);
    return arg;
}

/* The second call leaves something that differs between threads where the first had its lock. */
static __attribute__((noinline)) void fill_frame(void) {
    volatile pthread_t words[32];
    for (int index = 0; index < 32; index++) words[index] = pthread_self();
    unthread_step("filled");
    (void)words[0];
}

static void *lock_twice(void *arg) {
    lock_own(arg);
    fill_frame();
    return lock_own(arg);
}

static void own_locks(void) {
    pthread_t thread;
    for (int index = 0; index < 2; index++) pthread_create(&thread, NULL, lock_twice, NULL);
    pthread_exit(NULL);
}

/* Unless it is forgotten, the counter makes each round a new state. */
static void statistics(void) {
    static long count;
    if (!broken) unthread_forget(&count);
    for (;; value = !value) unthread_step("count"), __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
}

static void cancel_state(void) {
    pthread_setcancelstate(rarely() ? PTHREAD_CANCEL_DISABLE : PTHREAD_CANCEL_ENABLE, NULL);
    guess_digits();
    int old;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &old);
    assert(old == PTHREAD_CANCEL_ENABLE);
}

static void set_timer(void) {
    signal(SIGALRM, fail);
    if (rarely()) alarm(1);
    guess_digits();
    sleep(2);
}

static void first_member(void) {
    static struct {
        int first, second;
    } pair;
    OBSERVE(pair);
    OBSERVE(pair.first);
    pair.second = rarely();
    guess_digits();
    assert(!pair.second);
}

static __attribute__((noinline)) int verdict(void) {
    int has_failed = rarely();
    OBSERVE(has_failed);
    guess_digits();
    return has_failed;
}

/* The observed variable is gone by the time of the exit's own steps. */
static void exit_status(void) { exit(verdict()); }

/* The coroutine's stack is a local array, so the frames below that array stay in use. */
static ucontext_t caller, coroutine;

static void count_in_coroutine(void) {
    while (value < 3) unthread_step("count"), value += (int)unthread_choose(2);
}

static __attribute__((noinline)) void call_coroutine(void) {
    volatile int copies[512];
    for (int index = 0; index < 512; index++) copies[index] = rounds;
    swapcontext(&caller, &coroutine);
    for (int index = 0; index < 512; index++) assert(copies[index] == rounds && !(broken && rounds == 2));
}

static void stack_in_frame(void) {
    char stack[1 << 16];
    unthread_step("begin");
    rounds = (int)unthread_choose(4);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, count_in_coroutine, 0);
    call_coroutine();
}

/* The timer would end the loop with a failure, but steps take next to no time. */
static void busy_under_timer(void) {
    signal(SIGALRM, fail);
    alarm(1);
    for (;; value = !value) unthread_step("toggle");
}

static void ticking(void) {
    signal(SIGALRM, ignore);
    for (;; value = !value) alarm(1), pause();
}

/* The threads race only after many visits to the same instructions. */
static volatile int total;

static void *add_late(void *arg) {
    volatile int *count = arg ? &value : &rounds;
    while (*count < 20) {
        __atomic_fetch_add(count, 1, __ATOMIC_SEQ_CST);
        volatile int *target = *count == 19 && (arg || broken) ? &total : count;
        int before = *target;
        *target = before + (target == &total);
    }
    return NULL;
}

static void late_race(void) {
    unthread_observe("total", (int *)&total, sizeof total);
    run_threads(2, add_late);
    assert(total == 1 + broken);
}

static void *claim(void *arg) {
    if (__atomic_add_fetch(&value, 1, __ATOMIC_SEQ_CST) > 1) assert(!broken);
    __atomic_sub_fetch(&value, 1, __ATOMIC_SEQ_CST);
    return arg;
}

static void overlap(void) { run_threads(2, claim); }

/* Checks that count their failures and go on, so that all end in one call of `exit`. */
#define CHECK(condition) (!(condition) && fprintf(stderr, "%s:%d: check failed: %s\n", __FILE__, __LINE__, #condition))

static void three_checks(void) {
    enum { empty, full, stale, fine };
    for (int failures = 0;; rounds = !rounds) {
        unthread_step("check");
        unsigned queue = unthread_choose(fine + 1);
        failures += CHECK(queue != empty);
        failures += CHECK(queue != full);
        failures += CHECK(queue != stale);
        if (failures) exit(1);
    }
}

#define PROGRAM(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} programs[] = {
    PROGRAM(thread_signal), PROGRAM(process_signal), PROGRAM(mask), PROGRAM(cancel_state), PROGRAM(set_timer),
    PROGRAM(first_member), PROGRAM(stack_in_frame), PROGRAM(busy_under_timer), PROGRAM(ticking), PROGRAM(late_race),
    PROGRAM(overlap), PROGRAM(handler), PROGRAM(exit_status), PROGRAM(three_checks), PROGRAM(action_flags),
    PROGRAM(dead_mutex), PROGRAM(dead_spin), PROGRAM(dead_cond), PROGRAM(dead_rwlock), PROGRAM(dead_semaphore),
    PROGRAM(dead_barrier), PROGRAM(parties), PROGRAM(mutex_kind), PROGRAM(local_latch), PROGRAM(heap_latch),
    PROGRAM(futex_value), PROGRAM(key_value), PROGRAM(in_pipe), PROGRAM(in_socket), PROGRAM(in_eventfd),
    PROGRAM(in_datagram), PROGRAM(in_packet),
    PROGRAM(statistics), PROGRAM(shared_semaphore), PROGRAM(periodic), PROGRAM(cancelled_waiter),
    PROGRAM(named_by_handle), PROGRAM(named_by_local), PROGRAM(own_locks),
};

int main(int argc, char **argv) {
    assert(argc > 1);
    broken = has_word(argv, "broken");
    OBSERVE(value);
    OBSERVE(rounds);
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++)
        if (strcmp(argv[1], programs[i].name) == 0) return programs[i].run(), 0;
    return 2;
}
