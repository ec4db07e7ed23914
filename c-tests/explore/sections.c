/* Two threads mark a section each, `a` and then `b`. The argument says what lies between the two. */
#include "../test.h"

#include <stdatomic.h>
#include <unthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_barrier_t barrier;
static sem_t semaphore;
static int pipe_ends[2];
static atomic_bool done;
static const char *way;

static bool is(const char *name) { return strcmp(way, name) == 0; }
static bool is_done(void *unused) { return !unused && done; }

static void section(const char *propositions) {
    unthread_event(propositions);
    unthread_event("");
}

static void first_section(void) { section("a, with_a_name_that_is_longer_than_a_piece_of_the_log"); }

static void *first(void *arg) {
    if (is("readers") || is("writer")) OK(pthread_rwlock_rdlock(&rwlock));
    if (is("step")) unthread_step("first");
    if (is("once")) OK(pthread_once(&once, first_section));
    else first_section();
    if (is("readers") || is("writer")) OK(pthread_rwlock_unlock(&rwlock));
    if (is("condition")) OK(pthread_mutex_lock(&lock));
    done = true;
    if (is("condition")) OK(pthread_cond_signal(&changed) || pthread_mutex_unlock(&lock));
    if (is("semaphore")) OK(sem_post(&semaphore));
    if (is("barrier")) pthread_barrier_wait(&barrier);
    if (is("pipe")) RETURNS(1, write(pipe_ends[1], "", 1));
    return arg;
}

int main(int count, char **words) {
    assert(count == 2);
    way = words[1];
    OK(sem_init(&semaphore, 0, 0) || pthread_barrier_init(&barrier, NULL, 2) || pipe(pipe_ends));
    if (is("create")) section("b");
    pthread_t other = spawn(first, NULL);
    if (is("join")) join(other);
    if (is("sleep") || is("readers")) sleep(10);
    if (is("readers")) OK(pthread_rwlock_rdlock(&rwlock));
    if (is("writer")) OK(pthread_rwlock_wrlock(&rwlock));
    if (is("semaphore")) OK(sem_wait(&semaphore));
    if (is("barrier")) pthread_barrier_wait(&barrier);
    if (is("pipe")) RETURNS(1, read(pipe_ends[0], &(char){0}, 1));
    if (is("once")) OK(pthread_once(&once, first_section));
    if (is("step")) unthread_step("second");
    if (is("await")) unthread_await("second", is_done, NULL);
    while (is("atomic") && !done) sched_yield();
    if (is("condition")) {
        OK(pthread_mutex_lock(&lock));
        while (!done) OK(pthread_cond_wait(&changed, &lock));
        OK(pthread_mutex_unlock(&lock));
    }
    if (!is("create")) section("b");
    if (is("readers") || is("writer")) OK(pthread_rwlock_unlock(&rwlock));
    if (!is("join")) join(other);
}
