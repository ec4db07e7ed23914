/* Futexes through syscall(): a wake reaches only a thread that already waits, with a matching mask.

BEGIN_TEST_SPEC
["changed", "woken"]
END_TEST_SPEC
*/
#include "test.h"

#include <linux/futex.h>
#include <sys/syscall.h>

static _Atomic uint32_t word;

static long futex(int operation, uint32_t value, const struct timespec *time, uint32_t mask) {
    long result = syscall(SYS_futex, &word, operation | FUTEX_PRIVATE_FLAG, value, time, NULL, mask);
    return result < 0 ? -errno : result;
}

static void *wait_for_change(void *arg) {
    long result = futex(FUTEX_WAIT_BITSET, 0, NULL, 1);
    assert(result == 0 || result == -EAGAIN);
    printf(result == 0 ? "woken" : "changed");
    return arg;
}

int main(void) {
    const struct timespec relative = {.tv_nsec = 2000000};
    RETURNS(0, futex(FUTEX_WAKE, 1, NULL, 0));
    RETURNS(-EAGAIN, futex(FUTEX_WAIT, 1, NULL, 0));
    RETURNS(-EINVAL, futex(FUTEX_WAIT_BITSET, 0, NULL, 0));
    TIMES_OUT(-ETIMEDOUT, CLOCK_MONOTONIC, futex(FUTEX_WAIT, 0, &relative, 0));
    TIMES_OUT(-ETIMEDOUT, CLOCK_MONOTONIC, futex(FUTEX_WAIT_BITSET, 0, deadline, 1));
    TIMES_OUT(-ETIMEDOUT, CLOCK_REALTIME,
              futex(FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, deadline, 1));

    pthread_t thread = spawn(wait_for_change, NULL);
    RETURNS(0, futex(FUTEX_WAKE_BITSET, 1, NULL, 2));
    word = 1;
    assert(futex(FUTEX_WAKE_BITSET, 1, NULL, 3) >= 0);
    join(thread);
}
