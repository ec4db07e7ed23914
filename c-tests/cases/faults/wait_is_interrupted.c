/* Waits for a worker in the way that the argument names, and takes any error for the end of the work.
 * With the program's handler installed, each of these waits may end with EINTR. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef FIXED
#define RETRY(call) TEMP_FAILURE_RETRY(call)
#else
#define RETRY(call) (call)
#endif

static int ends[2];
static sem_t done;
static volatile sig_atomic_t reloads;

static void on_signal(int number) { reloads += number != 0; }

static void *worker(void *arg) {
    assert(write(ends[1], "ok\n", 3) == 3);
    sem_post(&done);
    return arg;
}

int main(int argc, char **argv) {
    const char *way = argv[argc - 1];
    /* poll and sleeps are never restarted. */
    int restarts = !strcmp(way, "poll") || !strcmp(way, "sleep");
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = restarts ? SA_RESTART : 0};
    pthread_t thread;
    char line[8];
    assert(!sigaction(SIGHUP, &action, NULL) && !pipe(ends) && !sem_init(&done, 0, 0));
    assert(!pthread_create(&thread, NULL, worker, NULL));
    struct pollfd input = {.fd = ends[0], .events = POLLIN};
    struct timespec left = {.tv_sec = 1};
    if (!strcmp(way, "read")) assert(RETRY(read(ends[0], line, sizeof line)) == 3);
    if (!strcmp(way, "poll")) assert(RETRY(poll(&input, 1, -1)) == 1);
    if (!strcmp(way, "sleep")) assert(RETRY(nanosleep(&left, &left)) == 0);
    if (!strcmp(way, "semaphore")) assert(RETRY(sem_wait(&done)) == 0);
    if (!strcmp(way, "stdio")) assert(fgets(line, sizeof line, fdopen(ends[0], "r")));
    return pthread_join(thread, NULL);
}
