/* Main polls, in the way that the first argument names, until other threads have done so many rounds of work.
 * It gives up after so many milliseconds. */
#include "../test.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int done;
static int rounds;
static const char *way;

static bool polls_by(const char *name) { return strcmp(way, name) == 0; }

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void *nothing(void *arg) { return arg; }

static void *work(void *arg) {
    for (int round = 0; round < rounds; round++) {
        if (polls_by("new-threads")) join(spawn(nothing, NULL));
        OK(pthread_mutex_lock(&lock));
        OK(pthread_mutex_unlock(&lock));
    }
    done = 1;
    return arg;
}

int main(int argc, char **argv) {
    assert(argc == 4);
    way = argv[1];
    rounds = atoi(argv[2]);
    double now = milliseconds(), deadline = now + atoi(argv[3]);
    pthread_t worker = spawn(work, NULL);
    while (!done) {
        assert(now < deadline);
        if (polls_by("sleep") || polls_by("new-threads")) usleep(1000);
        if (polls_by("yield")) sched_yield();
        if (polls_by("lock")) OK(pthread_mutex_lock(&lock));
        now = milliseconds();
        if (polls_by("lock")) OK(pthread_mutex_unlock(&lock));
    }
    join(worker);
}
