/* freed NAME: a block that one thread frees while another may still use it. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "threads.h"

struct session {
    pthread_mutex_t lock;
    volatile int requests;
};

static _Atomic(struct session *) current;

static void *close_session(void *unused) {
    struct session *session = current;
    current = NULL;
    free(session);
    return unused;
}

static void *count_request(void *unused) {
    struct session *session = current;
    if (session) session->requests = 1;
    return unused;
}

static void *lock_session(void *unused) {
    struct session *session = current;
    if (session) pthread_mutex_lock(&session->lock), pthread_mutex_unlock(&session->lock);
    return unused;
}

/* Correct: far more is freed than is held back, and the memory comes round again. */
static void *churn(void *unused) {
    for (int round = 0; round < 200; round++) {
        volatile char *block = malloc(16 << round % 18);
        block[0] = 1;
        free((void *)block);
    }
    return unused;
}

/* Natively this block is unmapped, and the copy crashes. */
static void *copy_large(void *unused) {
    char *volatile block = malloc(256 << 10), line[64];
    volatile size_t length = sizeof line;
    free(block);
    memcpy(line, block + 5000, length);
    return line[0] ? NULL : unused;
}

static void *nothing(void *unused) { return unused; }

int main(int argc, char **argv) {
    assert(argc == 2);
    current = calloc(1, sizeof *current);
    if (!strcmp(argv[1], "write")) together(close_session, count_request, NULL);
    if (!strcmp(argv[1], "lock")) together(close_session, lock_session, NULL);
    if (!strcmp(argv[1], "twice")) together(close_session, close_session, NULL);
    if (!strcmp(argv[1], "large")) together(copy_large, nothing, NULL);
    if (!strcmp(argv[1], "churn")) together(churn, churn, NULL);
}
