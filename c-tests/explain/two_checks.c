/* Unrelated checks that fail as in a test framework: print the place, go on, and exit with status 1.
 * The first is a sleep that orders nothing, and the second a lost update. The argument says how they print. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition, words) expect(condition, __LINE__, #condition, words)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int started;
static int failed, total;
static const char *style;

static void expect(int holds, int line, const char *condition, const char *words) {
    if (holds) return;
    failed = 1;
    if (strcmp(style, "words") != 0) {
        printf("%s:%d: Failure: %s\n", __FILE__, line, condition);
        return;
    }
    fprintf(stderr, "%s (total %d)\n", words, total);
    exit(1);
}

static void *start(void *unused) {
    started = 1;
    return unused;
}

static void *add(void *unused) {
    pthread_mutex_lock(&lock);
    int seen = total;
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
    total = seen + 1;
    pthread_mutex_unlock(&lock);
    return unused;
}

int main(int argc, char **argv) {
    style = argv[argc - 1];
    EXPECT(strcmp(style, "broken") != 0, "broken");

    pthread_t a, b;
    pthread_create(&a, NULL, start, NULL);
    usleep(1000);
    EXPECT(started, "the thread has not started");
    pthread_join(a, NULL);

    pthread_create(&a, NULL, add, NULL);
    pthread_create(&b, NULL, add, NULL);
    pthread_join(a, NULL);
    pthread_join(b, NULL);
    EXPECT(total == 2, "an update was lost");
    return failed;
}
