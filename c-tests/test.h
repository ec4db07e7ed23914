/* What the test programs share. Include it first. */
#ifndef TEST_H
#define TEST_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define RETURNS(expected, call) check_result((expected), (long)(call), #call, __FILE__, __LINE__)
#define OK(call) RETURNS(0, call)
/* For the calls that return -1 and set errno. */
#define FAILS(error, call) RETURNS(error, (call) == -1 ? errno : 0)

/* A wait that must not run out, even on glibc and a loaded machine. */
#define LONG_MS 3600000

static inline void check_result(long expected, long result, const char *call, const char *file,
                                int line) {
    if (result == expected) return;
    fprintf(stderr, "%s:%d: %s gave %ld, not %ld\n", file, line, call, result, expected);
    abort();
}

static inline pthread_t spawn(void *(*routine)(void *), const void *arg) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, routine, (void *)arg));
    return thread;
}

static inline void *join(pthread_t thread) {
    void *result;
    OK(pthread_join(thread, &result));
    return result;
}

/* Runs a thread for each letter, which gets a pointer to its own, and joins them all. */
static inline void for_each_letter(const char *letters, void *(*routine)(void *)) {
    pthread_t threads[26];
    size_t count = strlen(letters);
    for (size_t i = 0; i < count; i++) threads[i] = spawn(routine, &letters[i]);
    for (size_t i = 0; i < count; i++) join(threads[i]);
}

static inline int64_t now_ns(clockid_t clock) {
    struct timespec now;
    OK(clock_gettime(clock, &now));
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* A deadline so many milliseconds away. It lasts until the caller asks for another. */
static inline const struct timespec *in_ms(clockid_t clock, int64_t ms) {
    static __thread struct timespec deadline;
    int64_t ns = now_ns(clock) + ms * 1000000;
    deadline.tv_sec = ns / 1000000000;
    deadline.tv_nsec = ns % 1000000000;
    return &deadline;
}

/* Checks that a call which waits for 2 ms gives `expected`, and not before its time. */
#define TIMES_OUT(expected, clock, call)                      \
    do {                                                      \
        int64_t start = now_ns(clock);                        \
        const struct timespec *deadline = in_ms(clock, 2);    \
        RETURNS(expected, call);                              \
        assert(deadline && now_ns(clock) - start >= 2000000); \
    } while (0)

#endif
