/* A GLib suite of $TESTS tests. Every tenth has two threads that take turns at a lock; the others have one. */
#include <glib.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int count;

static void *add(void *unused) {
    for (int i = 0; i < 20; i++) {
        pthread_mutex_lock(&lock);
        count++;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void alone(void) {
    add(NULL);
    g_assert_cmpint(count, ==, 20);
}

static void together(void) {
    pthread_t other;
    pthread_create(&other, NULL, add, NULL);
    add(NULL);
    pthread_join(other, NULL);
    g_assert_cmpint(count, ==, 40);
}

int main(int argc, char **argv) {
    /* A run of one test registers no other, so that the program's own start does not grow with the suite. */
    int first = 0, end = atoi(getenv("TESTS"));
    if (argc > 2 && strcmp(argv[1], "-p") == 0) {
        first = atoi(strrchr(argv[2], '/') + 1);
        end = first + 1;
    }
    g_test_init(&argc, &argv, NULL);
    for (int i = first; i < end; i++) {
        g_test_add_func(g_strdup_printf("/group%d/%d", i / 100, i), i % 10 ? alone : together);
    }
    return g_test_run();
}
