/* A chain of threads each start the next and then register. The leaf assumes that one of the
 * twelve before it has done so by then, and opened the registry. */
#include "common.h"

enum { DEPTH = 12 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int is_open;

static void *descend(void *level) {
    if ((intptr_t)level == DEPTH) {
        chores(10);
        LOCKED(&lock, assert(is_open));
        return NULL;
    }
#ifdef FIXED
    LOCKED(&lock, is_open = 1);
#endif
    pthread_t child;
    chores(2);
    pthread_create(&child, NULL, descend, (void *)((intptr_t)level + 1));
    LOCKED(&lock, is_open = 1);
    pthread_join(child, NULL);
    return NULL;
}

int main(void) {
    descend(0);
}
