/* Races that a search can miss, since one side takes no step or leaves no record. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <immintrin.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "threads.h"

#define ROUTINE(name) static void *name(__attribute__((unused)) void *argument)

static volatile int flag;
static atomic_int counter;
static sem_t started;
static pthread_t thread;

/* The other thread may finish during the wait, so that the caller goes on alone. */
static void start(void *(*routine)(void *)) {
    sem_init(&started, 0, 0);
    pthread_create(&thread, NULL, routine, NULL);
    sem_wait(&started);
}

ROUTINE(post_and_set) { return sem_post(&started), flag = 1, NULL; }
static void last_reads(void) {
    start(post_and_set);
    assert(flag);
    pthread_join(thread, NULL);
}

ROUTINE(post_and_add) { return sem_post(&started), (void)counter++, NULL; }
static void last_updates(void) {
    start(post_and_add);
    assert(counter++);
    pthread_join(thread, NULL);
}

ROUTINE(post_and_make) { return sem_post(&started), mkdir("made", 0700), NULL; }
static void last_looks_up(void) {
    start(post_and_make);
    assert(rmdir("made") == 0);
    pthread_join(thread, NULL);
}

ROUTINE(post_and_ignore) { return sem_post(&started), signal(SIGUSR1, SIG_IGN), NULL; }
static void last_sets_action(void) {
    start(post_and_ignore);
    assert(signal(SIGUSR1, SIG_DFL) == SIG_IGN);
    pthread_join(thread, NULL);
}

static _Thread_local volatile int is_busy;
ROUTINE(expect_zero) {
    assert(!*(volatile int *)argument);
    return NULL;
}
static void thread_local_flag(void) {
    pthread_create(&thread, NULL, expect_zero, (void *)&is_busy);
    is_busy = 1;
    is_busy = 0;
    pthread_join(thread, NULL);
}

ROUTINE(set) { return flag = 1, NULL; }
ROUTINE(count_rounds) {
    int rounds = 0;
    while (!flag) rounds++;
    assert(rounds != 6);
    return NULL;
}
static void counting_spin(void) { together(count_rounds, set, NULL); }

/* The reader runs first, and only its first load is known to race at that time. */
ROUTINE(read_twice) {
    int first = flag;
    assert(flag == first);
    return NULL;
}
static void second_read(void) { together(read_twice, set, NULL); }

/* As in OpenMP, the call passes no symbol. */
static void raw_futex(long command, long value) {
    register long timeout __asm__("r10") = 0;
    long result = SYS_futex;
    __asm__ volatile("syscall" : "+a"(result) : "D"(&flag), "S"(command), "d"(value), "r"(timeout) : "rcx", "r11", "memory");
}
ROUTINE(sleep_if_clear) { return raw_futex(FUTEX_WAIT_PRIVATE, 0), NULL; }
ROUTINE(wake_then_set) { return raw_futex(FUTEX_WAKE_PRIVATE, 1), flag = 1, NULL; }
static void early_wake(void) { together(sleep_if_clear, wake_then_set, NULL); }

enum { large = 8 << 20 };
ROUTINE(write_last) { return ((volatile char *)argument)[large - 1] = 1, NULL; }
ROUTINE(unmap) { return munmap(argument, large), NULL; }
ROUTINE(protect) { return mprotect(argument, large, PROT_READ), NULL; }
ROUTINE(release) { return free(argument), NULL; }
static void *map(void) { return mmap(NULL, large, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
static void unmapped(void) { together(write_last, unmap, map()); }
static void protected(void) { together(write_last, protect, map()); }
static void large_block(void) { together(write_last, release, malloc(large)); }

static pthread_key_t key;
ROUTINE(adopt) { return pthread_setspecific(key, argument), NULL; }
static void destructor(void) {
    pthread_key_create(&key, free);
    together(expect_zero, adopt, calloc(1, sizeof(int)));
}

ROUTINE(give_one) { return (void *)1; }
ROUTINE(join_into) { return pthread_join(thread, argument), NULL; }
static void join_result(void) {
    static void *result;
    pthread_create(&thread, NULL, give_one, NULL);
    together(expect_zero, join_into, &result);
}

ROUTINE(make_key) { return pthread_key_create(argument, NULL), NULL; }
static void new_key(void) {
    static pthread_key_t second;
    pthread_key_create(&key, NULL);
    together(expect_zero, make_key, &second);
}

/* Neither of these takes a step, so neither may count as ordering the accesses around it. */
static void fence(void) { syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0); }
static void load(void) { dlclose(dlopen("libm.so.6", RTLD_NOW)); }
ROUTINE(set_and_call) { return flag = 1, ((void (*)(void))argument)(), NULL; }
ROUTINE(call_and_read) {
    ((void (*)(void))argument)();
    assert(flag);
    return NULL;
}
static void across_membarrier(void) { together(set_and_call, call_and_read, fence); }
static void across_dlopen(void) { together(set_and_call, call_and_read, load); }

ROUTINE(flicker) { return flag = 1, flag = 0, NULL; }
__attribute__((target("avx2"))) ROUTINE(gather) {
    if (!__builtin_cpu_supports("avx2")) return NULL;
    assert(!_mm_cvtsi128_si32(_mm_i32gather_epi32((const int *)&flag, _mm_set1_epi32((long)argument), 4)));
    return NULL;
}
static void gathered(void) { together(flicker, gather, NULL); }

/* This one cannot fail, but its threads share a word under two addresses, and that changes their steps. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile int *views[2];
ROUTINE(lock) { return pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex), NULL; }
ROUTINE(lock_and_write) { return lock(NULL), *views[0] = 1, NULL; }
ROUTINE(lock_if_written) { return *views[1] ? lock(NULL) : NULL; }
static void two_mappings(void) {
    int file = memfd_create("word", 0);
    assert(ftruncate(file, sizeof(int)) == 0);
    for (int i = 0; i < 2; i++) views[i] = mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    together(lock_and_write, lock_if_written, NULL);
}

#define PROGRAM(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} programs[] = {
    PROGRAM(last_reads), PROGRAM(last_updates), PROGRAM(last_looks_up), PROGRAM(last_sets_action),
    PROGRAM(thread_local_flag), PROGRAM(counting_spin), PROGRAM(unmapped), PROGRAM(protected), PROGRAM(large_block),
    PROGRAM(destructor), PROGRAM(join_result), PROGRAM(new_key), PROGRAM(across_membarrier), PROGRAM(across_dlopen),
    PROGRAM(gathered), PROGRAM(second_read), PROGRAM(early_wake), PROGRAM(two_mappings),
};

int main(int argc, char **argv) {
    for (size_t i = 0; argc > 1 && i < sizeof programs / sizeof *programs; i++)
        if (strcmp(argv[1], programs[i].name) == 0) return programs[i].run(), 0;
    return 2;
}
