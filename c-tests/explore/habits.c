/* What makes a program hard to search: `habits NAME [broken]`. */
#include "../test.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static atomic_bool ready;
static atomic_int data;
static bool is_broken;
static const char *habit;

static bool is(const char *name) { return strcmp(habit, name) == 0; }

static void *lock_once(void *arg) {
    OK(pthread_mutex_lock(&lock));
    OK(pthread_mutex_unlock(&lock));
    return arg;
}

static void *publish(void *arg) {
    if (!is_broken) data = 1;
    OK(pthread_mutex_lock(&lock));
    ready = true;
    OK(pthread_cond_signal(&changed));
    OK(pthread_mutex_unlock(&lock));
    sched_yield();
    data = 1;
    return arg;
}

static bool poll_once(void) {
    if (is("busy")) return ready;
    if (is("yield")) return ready || (sched_yield(), false);
    if (is("sleep")) return ready || (usleep(1000), false);
    if ((is("try") ? pthread_mutex_trylock : pthread_mutex_lock)(&lock) != 0) return false;
    if (is("timed") && !ready) pthread_cond_timedwait(&changed, &lock, in_ms(CLOCK_REALTIME, 1));
    bool seen = ready;
    OK(pthread_mutex_unlock(&lock));
    return seen;
}

/* The flag is set without the lock, and an uninstrumented build does not show it. */
static void *stop_unseen(void *arg) {
    lock_once(NULL);
    sched_yield();
    ready = true;
    OK(pthread_cond_signal(&changed));
    return arg;
}

static void *forever(void *arg) {
    while (!ready) lock_once(arg);
    return arg;
}

/* Counts the runs in a file. */
static long runs_so_far(void) {
    int file = open("runs", O_WRONLY | O_CREAT | O_APPEND, 0600);
    RETURNS(1, write(file, "", 1));
    return lseek(file, 0, SEEK_CUR);
}

int main(int count, char **words) {
    habit = words[1], is_broken = count > 2;
    if (is("erratic")) {
        pthread_t other = spawn(lock_once, NULL);
        if (runs_so_far() % 2) lock_once(NULL);
        else OK(pthread_cond_signal(&changed));
        join(other);
    } else if (is("processes")) {
        pid_t child = fork();
        for_each_letter("ab", lock_once);
        if (child) RETURNS(child, waitpid(child, NULL, 0));
    } else if (is("unseen")) {
        pthread_t other = spawn(stop_unseen, NULL);
        lock_once(NULL);
        OK(pthread_mutex_lock(&lock));
        while (!ready) OK(pthread_cond_wait(&changed, &lock));
        OK(pthread_mutex_unlock(&lock));
        join(other);
    } else if (is("endless")) {
        spawn(forever, NULL);
        forever(NULL);
    } else if (is("hopeless")) {
        join(spawn(lock_once, NULL));
        while (!ready) sched_yield();
    } else {
        pthread_t other = spawn(publish, NULL);
        while (!poll_once()) continue;
        assert(data == 1);
        join(other);
    }
}
