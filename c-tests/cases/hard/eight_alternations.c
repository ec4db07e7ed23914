/* A journal keeps one segment for each stretch of entries by one writer, and has room for one too few.
 * The two writers must alternate eight times each, amid unequal amounts of unrelated locking. */
#include "common.h"

enum { ENTRIES = 8 };
#ifdef FIXED
enum { SEGMENTS = 2 * ENTRIES };
#else
enum { SEGMENTS = 2 * ENTRIES - 1 };
#endif

static pthread_mutex_t journal = PTHREAD_MUTEX_INITIALIZER, statistics = PTHREAD_MUTEX_INITIALIZER;
static intptr_t latest_writer = -1;
static int segments, calls;

static void *write_entries(void *number) {
    intptr_t me = (intptr_t)number;
    for (int i = 0; i < ENTRIES; i++) {
        chores(me ? 12 : 2);
        for (int j = 0; j < 3; j++) LOCKED(&statistics, calls++);
        LOCKED(&journal, segments += latest_writer != me, latest_writer = me);
    }
    return NULL;
}

int main(void) {
    run_threads(2, write_entries, NULL);
    assert(segments <= SEGMENTS);
}
