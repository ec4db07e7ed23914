// What the programs on one family of calls share. They pass natively too.
#pragma once
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FAILS(call, error) assert((call) == -1 && errno == (error))

static inline pthread_t start(void *(*routine)(void *), void *argument) {
    pthread_t thread;
    assert(pthread_create(&thread, NULL, routine, argument) == 0);
    return thread;
}

// The start of a file. It lasts until the thread's next call.
static inline const char *contents(const char *path) {
    static __thread char text[4096];
    FILE *file = fopen(path, "r");
    assert(file);
    text[fread(text, 1, sizeof text - 1, file)] = 0;
    fclose(file);
    return text;
}

// Returns once the thread that has stored its id in `*tid` is blocked.
static inline void await_blocked(atomic_int *tid) {
    char path[64];
    while (!*tid) usleep(1000);
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", *tid);
    while (strrchr(contents(path), ')')[2] != 'S') usleep(1000);
}
