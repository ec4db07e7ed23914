/* Two writers must alternate at every entry. Every schedule runs the same code as often,
 * so code coverage gives a fuzzer no hint. With CHORES each also takes a lock of its own,
 * an uneven number of times between entries, so that no run of equal bytes makes them alternate. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#ifdef CHORES
enum { ENTRIES = 6 };
#else
enum { ENTRIES = 12 };
#endif

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static intptr_t latest_writer;
static int stretches;

static void *write_entries(void *me) {
    for (int i = 0; i < ENTRIES; i++) {
#ifdef CHORES
        static pthread_mutex_t own[] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
        for (int chore = (i * i + 3 * (int)(intptr_t)me * i) % 5; chore > 0; chore--) {
            pthread_mutex_lock(&own[(intptr_t)me - 1]);
            pthread_mutex_unlock(&own[(intptr_t)me - 1]);
        }
#endif
        pthread_mutex_lock(&lock);
        stretches += latest_writer != (intptr_t)me;
        latest_writer = (intptr_t)me;
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void test(void *unused) {
    (void)unused;
    latest_writer = stretches = 0;
    pthread_t writers[2];
    for (intptr_t i = 0; i < 2; i++) pthread_create(&writers[i], NULL, write_entries, (void *)(i + 1));
    for (int i = 0; i < 2; i++) pthread_join(writers[i], NULL);
    if (stretches == 2 * ENTRIES) abort();
}

#ifdef WITH_MAIN
int main(void) {
#ifdef PERSISTENT
    while (__AFL_LOOP(10000))
#endif
        test(NULL);
}
#else
#include <unthread.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (unthread_run(test, NULL, data, size) != 0) abort();
    return 0;
}
#endif
