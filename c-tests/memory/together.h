/* Runs functions in threads of their own, and waits for them all. */
#ifndef TOGETHER_H
#define TOGETHER_H
#include <assert.h>
#include <pthread.h>
#include <stddef.h>

typedef void (*task)(void);

/* Where a test puts a value that it only reads, so that the read is kept. */
static __thread volatile long sink __attribute__((unused));

static inline void *run_task(void *body) {
    ((task)body)();
    return NULL;
}

static inline void run_together(const task *tasks, int count) {
    pthread_t threads[8];
    assert(count <= 8);
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, run_task, (void *)tasks[i]);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

#define TOGETHER(...)                                          \
    do {                                                       \
        const task tasks[] = {__VA_ARGS__};                    \
        run_together(tasks, (int)(sizeof tasks / sizeof *tasks)); \
    } while (0)

/* Picks by whether the program is built with -DFIXED. */
#ifdef FIXED
#define BROKEN_OR_FIXED(broken, fixed) fixed
#else
#define BROKEN_OR_FIXED(broken, fixed) broken
#endif
#define IF_FIXED(code) BROKEN_OR_FIXED((void)0, code)

#endif
