/* A count under a GMutex, whose uncontended path is one locked instruction in GLib. */
#include "../together.h"

typedef union {
    void *pointer;
    unsigned words[2];
} GMutex;
void g_mutex_lock(GMutex *), g_mutex_unlock(GMutex *);

static GMutex locks[2];
static int count;

static void add_under(GMutex *lock) { g_mutex_lock(lock), count++, g_mutex_unlock(lock); }
static void one(void) { add_under(&locks[0]); }
static void other(void) { add_under(&locks[BROKEN_OR_FIXED(1, 0)]); }

/* No race, but an update is lost if the other thread comes between the two lockings. */
static void add_in_two_steps(void) {
    g_mutex_lock(&locks[0]);
    int seen = count;
    g_mutex_unlock(&locks[0]), g_mutex_lock(&locks[0]);
    count = seen + 1;
    g_mutex_unlock(&locks[0]);
}

int main(int argc, char **argv) {
    if (argc > 1 && *argv[1]) TOGETHER(add_in_two_steps, add_in_two_steps);
    else TOGETHER(one, other);
    assert(count == 2);
}
