/* Two threads write a record each to one buffer. The lock is released too early: it covers the start of the
 * record, and not its end. The second thread comes so late that the program passes every time, but one such run is
 * enough for `unthread check` to show that the two could write at once. -DFIXED moves the unlock. */
#include <assert.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>
#include <unthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char buffer[64];

static void write_record(const char *name) {
    pthread_mutex_lock(&lock);
    unthread_event(name);
    strcat(buffer, name);
#ifndef FIXED
    pthread_mutex_unlock(&lock);
#endif
    strcat(buffer, ";");
    unthread_event("");
#ifdef FIXED
    pthread_mutex_unlock(&lock);
#endif
}

static void *early(void *arg) {
    write_record("early");
    return arg;
}

static void *late(void *arg) {
    usleep(200000);
    write_record("late");
    return arg;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, early, NULL);
    pthread_create(&second, NULL, late, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    assert(strcmp(buffer, "early;late;") == 0 || strcmp(buffer, "late;early;") == 0);
}
