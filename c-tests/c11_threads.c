/* All of <threads.h>.

BEGIN_TEST_SPEC
["ab", "ba"]
END_TEST_SPEC
*/
#include "test.h"

#include <threads.h>

static mtx_t lock;
static cnd_t changed;
static tss_t key;
static once_flag once = ONCE_FLAG_INIT;
static int initialisations, finished;

static void initialise(void) {
    thrd_yield();
    initialisations++;
}

static void finish(void *letter) {
    RETURNS(thrd_success, mtx_lock(&lock));
    putchar(*(char *)letter);
    finished++;
    RETURNS(thrd_success, finished == 1 ? cnd_signal(&changed) : cnd_broadcast(&changed));
    RETURNS(thrd_success, mtx_unlock(&lock));
}

static int work(void *letter) {
    call_once(&once, initialise);
    RETURNS(thrd_success, tss_set(key, letter));
    assert(tss_get(key) == letter);
    if (*(char *)letter == 'a') thrd_exit(-7);
    return 0;
}

static int locked_out(void *arg) {
    (void)arg;
    RETURNS(thrd_busy, mtx_trylock(&lock));
    TIMES_OUT(thrd_timedout, CLOCK_REALTIME, mtx_timedlock(&lock, deadline));
    return -1;
}

static int wait_in_vain(const struct timespec *deadline) {
    int result;
    while ((result = cnd_timedwait(&changed, &lock, deadline)) == thrd_success) continue;
    return result;
}

int main(void) {
    thrd_t first, second;
    int result;
    RETURNS(thrd_success, mtx_init(&lock, mtx_timed | mtx_recursive));
    RETURNS(thrd_success, cnd_init(&changed));
    RETURNS(thrd_success, tss_create(&key, finish));

    RETURNS(thrd_success, mtx_lock(&lock));
    RETURNS(thrd_success, mtx_trylock(&lock));
    RETURNS(thrd_success, mtx_unlock(&lock));
    RETURNS(thrd_success, thrd_create(&first, locked_out, NULL));
    assert(!thrd_equal(first, thrd_current()));
    RETURNS(thrd_success, thrd_join(first, &result));
    assert(result == -1);
    TIMES_OUT(thrd_timedout, CLOCK_REALTIME, wait_in_vain(deadline));
    TIMES_OUT(0, CLOCK_REALTIME, thrd_sleep(&(struct timespec){.tv_nsec = 2000000}, NULL));

    RETURNS(thrd_success, thrd_create(&first, work, "a"));
    RETURNS(thrd_success, thrd_create(&second, work, "b"));
    RETURNS(thrd_success, thrd_detach(second));
    while (finished < 2) RETURNS(thrd_success, cnd_wait(&changed, &lock));
    RETURNS(thrd_success, mtx_unlock(&lock));
    RETURNS(thrd_success, thrd_join(first, &result));
    assert(result == -7 && initialisations == 1);
    tss_delete(key);
    cnd_destroy(&changed);
    mtx_destroy(&lock);
}
