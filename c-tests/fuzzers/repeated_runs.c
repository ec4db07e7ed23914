/* Calls unthread_run again and again, with bodies that end in each way, amid real threads and a real timer. */
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#include <unthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spin;
static atomic_int finished, order;
static time_t began;
static volatile sig_atomic_t alarms;

static void *hold_everything(void *arg) {
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&rwlock);
    pthread_spin_lock(&spin);
    pthread_mutex_lock(&mutex);
    return arg;
}

static void *doze(void *seconds) {
    sleep((unsigned)(uintptr_t)seconds);
    finished++;
    return NULL;
}

static void *append(void *digit) {
    pthread_mutex_lock(&mutex);
    order = 10 * order + (int)(intptr_t)digit;
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static pthread_t start(void *(*routine)(void *), intptr_t argument) {
    pthread_t thread;
    int error = pthread_create(&thread, NULL, routine, (void *)argument);
    assert(error == 0);
    return thread;
}

static void *read_a_byte(void *fd) {
    assert(read((int)(intptr_t)fd, &(char){0}, 1) == 1);
    return NULL;
}

static void use_pipe(bool feeds_it) {
    int ends[2];
    assert(pipe(ends) == 0);
    pthread_t reader = start(read_a_byte, ends[0]);
    sleep(1);
    if (feeds_it) assert(write(ends[1], "x", 1) == 1);
    pthread_join(reader, NULL);
}

enum ending { DEADLOCK, ILLEGAL, DROPPED, LEFT_OVER, MAIN_EXITS, RACE, SPIN, EMPTY_PIPE, FED_PIPE };

static void body(void *ending) {
    assert(unthread_test());
    switch ((enum ending)(intptr_t)ending) {
    case DEADLOCK: pthread_join(start(hold_everything, 0), NULL); break;
    case ILLEGAL: pthread_mutex_unlock(&mutex); break;
    case DROPPED: unthread_assume(false); break;
    case LEFT_OVER: pthread_mutex_lock(&mutex), start(doze, 1000); break;
    case MAIN_EXITS: start(doze, 1000), start(doze, 2000), pthread_exit(NULL);
    case RACE: {
        pthread_t threads[] = {start(append, 1), start(append, 2)};
        for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
        break;
    }
    case EMPTY_PIPE: use_pipe(false); break;
    case FED_PIPE: use_pipe(true); break;
    case SPIN:
        for (int before = alarms; alarms < before + 2;) sched_yield();
    }
}

static int run(enum ending ending, uint32_t bytes) {
    order = 0;
    return unthread_run(body, (void *)(intptr_t)ending, (const uint8_t *)&bytes, sizeof bytes);
}

static void ring(int number) {
    (void)number;
    assert(!unthread_test() && time(NULL) >= began);
    alarms++;
}

static void *run_from_a_real_thread(void *arg) {
    assert(gettid() != getpid() && !unthread_test());
    for (int i = 0; i < 200; i++) assert(unthread_run(body, (void *)(intptr_t)LEFT_OVER, NULL, 0) == 0);
    return arg;
}

static long peak_kilobytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

int main(void) {
    began = time(NULL);
    signal(SIGALRM, ring);
    pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE);
    for (int round = 0; round < 3; round++) {
        assert(run(DEADLOCK, 0) == 41 && !unthread_test());
        assert(pthread_mutex_trylock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
        assert(pthread_rwlock_trywrlock(&rwlock) == 0 && pthread_rwlock_unlock(&rwlock) == 0);
        assert(pthread_spin_trylock(&spin) == 0 && pthread_spin_unlock(&spin) == 0);
        assert(run(EMPTY_PIPE, 0) == 41 && run(DEADLOCK, 0) == 41 && run(FED_PIPE, 0) == 0);
        assert(run(ILLEGAL, 0) == 42 && run(DROPPED, 0) == 51);
        assert(run(LEFT_OVER, 0) == 0 && finished == 2 * round);
        assert(run(MAIN_EXITS, 0) == 0 && finished == 2 * round + 2);
    }

    int reversed = 0;
    for (uint32_t bytes = 0; bytes < 1 << 20; bytes += 4099) {
        assert(run(RACE, bytes) == 0);
        int first = order;
        assert(run(RACE, bytes) == 0 && order == first && (bytes != 0 || order == 12));
        reversed += order == 21;
    }
    assert(reversed > 0);

    pthread_t real = start(run_from_a_real_thread, 0);
    for (int i = 0; i < 200; i++) assert(unthread_run(body, (void *)(intptr_t)LEFT_OVER, NULL, 0) == 0);
    pthread_join(real, NULL);

    long before = peak_kilobytes();
    for (int i = 0; i < 20000; i++) assert(run(i % 2 ? RACE : DROPPED, (uint32_t)i) == (i % 2 ? 0 : 51));
    assert(peak_kilobytes() < before + 2048);

    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    assert(run(SPIN, 0) == 0);
    puts("ok");
}
