// ThreadSanitizer takes suppressions from the program's __tsan_default_suppressions.
#define _GNU_SOURCE
#include <pthread.h>
#include <unistd.h>
static int statistic;
const char *__tsan_default_suppressions(void) { return "race:statistic\n"; }
static void *count(void *arg) {
    statistic++;
    return arg;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, count, NULL);
    count(NULL);
    return pthread_join(thread, NULL);
}
