#include <glib.h>

static GMutex lock;
static char *cached;
static int loads;

/* The bug: the lock is released during the slow load, so two threads can both do it. */
static gpointer lookup(gpointer key) {
    g_mutex_lock(&lock);
    if (!cached) {
        g_mutex_unlock(&lock);
        g_usleep(10);
        g_mutex_lock(&lock);
        cached = key;
        loads++;
    }
    char *found = cached;
    g_mutex_unlock(&lock);
    return found;
}

static void one_thread(void) {
    cached = NULL;
    g_assert_cmpstr(lookup("key"), ==, "key");
}

static void loads_once(void) {
    cached = NULL;
    loads = 0;
    GThread *other = g_thread_new("other", lookup, "key");
    g_usleep(2000);
    lookup("key");
    g_thread_join(other);
    g_assert_cmpint(loads, ==, 1);
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/cache/one-thread", one_thread);
    g_test_add_func("/cache/loads-once", loads_once);
    return g_test_run();
}
