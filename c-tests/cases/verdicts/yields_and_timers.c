// yields_and_timers NAME [child]: loops that give way, under an ample alarm or a parent's ample timeout.
// Those that work must not make it fire, and those that wait for a long sleep must end soon.
#include "check.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { ROUNDS = 25000, LONG_SLEEP = 3000 };
static atomic_long turn;
static atomic_int *is_done;

static void *take_turns(void *side) {
    for (int i = 0; i < ROUNDS; i++) {
        while (turn != (long)side) sched_yield();
        turn = !side;
    }
    return NULL;
}

static void *sleep_long(void *unused) {
    sleep(LONG_SLEEP);
    close(creat("done", 0600));
    *is_done = 1;
    return unused;
}

static void *await_sleeper(void *unused) {
    while (!*is_done) sched_yield();
    return unused;
}

static void work(const char *name) {
    static struct timespec times[3 * ROUNDS];
    if (!strcmp(name, "turns")) {
        pthread_t other = start(take_turns, (void *)1);
        take_turns(NULL), pthread_join(other, NULL);
    }
    for (int i = 0; i < ROUNDS && !strcmp(name, "polls"); i++) poll(NULL, 0, 0), usleep(0);
    for (int i = 0; i < 3 * ROUNDS && !strcmp(name, "clock"); i++) clock_gettime(CLOCK_MONOTONIC, &times[i]);
}

int main(int argc, char **argv) {
    is_done = mmap(NULL, sizeof *is_done, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int ends[2], has_child = argc > 2;
    if (!strcmp(argv[1], "flag") || !strcmp(argv[1], "file")) {
        if (!has_child) start(sleep_long, NULL);
        if (has_child && fork() == 0) _exit(!!sleep_long(NULL));
        while (!strcmp(argv[1], "file") && access("done", F_OK) != 0) {}
        pthread_t other = start(await_sleeper, NULL);
        await_sleeper(NULL), pthread_join(other, NULL);
    } else if (has_child) {
        assert(pipe(ends) == 0);
        if (fork() == 0) work(argv[1]), _exit(0);
        close(ends[1]);
        assert(poll(&(struct pollfd){.fd = ends[0]}, 1, 5000) == 1 && wait(NULL) > 0);
    } else {
        alarm(5);
        work(argv[1]);
    }
}
