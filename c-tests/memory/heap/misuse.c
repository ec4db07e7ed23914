/* Uses of freed memory, named by the argument. Each line that a report must show is marked with that name. */
#include <stdlib.h>
#include <string.h>

#include "../together.h"

#if !defined(__clang__) && __GNUC__ >= 12
#pragma GCC diagnostic ignored "-Wuse-after-free"
#endif

struct session {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic int users;
    char name[16];
} *volatile session;

static void end(void) {
    free(session); /* read copy atomic lock signal twice */
}

static void move(void) {
    sink = (long)realloc(session, 2 * sizeof *session); /* realloc */
}

int main(int argc, char **argv) {
    assert(argc == 2);
    session = calloc(1, sizeof *session); /* read copy atomic lock signal twice realloc */
    TOGETHER(strcmp(argv[1], "realloc") ? end : move);
    sink = (long)malloc(sizeof *session);
    if (!strcmp(argv[1], "copy")) memcpy(session->name, "guest", argc); /* copy */
    else if (!strcmp(argv[1], "atomic")) session->users++; /* atomic */
    else if (!strcmp(argv[1], "lock")) pthread_mutex_lock(&session->lock); /* lock */
    else if (!strcmp(argv[1], "signal")) pthread_cond_signal(&session->changed); /* signal */
    else if (!strcmp(argv[1], "twice")) free(session); /* twice */
    else sink = session->name[3]; /* read realloc */
}
