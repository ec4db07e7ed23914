/* A timerfd counts virtual time, in units of argv[1] milliseconds. */
#include "io.h"

#include <sys/timerfd.h>

static int timer;
static long unit;

static struct timespec units(long count) {
    return (struct timespec){count * unit / 1000, count * unit % 1000 * 1000000};
}

static void *expirations(void *arg) {
    uint64_t count;
    RETURNS(8, read(timer, &count, 8));
    return (char *)arg + count;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    unit = atol(argv[1]);
    timer = descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    pthread_t reader = spawn(expirations, NULL);
    int64_t start = now_ns(CLOCK_MONOTONIC);
    OK(timerfd_settime(timer, 0, &(struct itimerspec){units(2), units(2)}, NULL));
    RETURNS(1, join(reader));
    assert(now_ns(CLOCK_MONOTONIC) - start >= 2 * unit * 1000000);
    struct timespec nap = units(7);
    OK(nanosleep(&nap, NULL));
    RETURNS(3, expirations(NULL));

    struct itimerspec old;
    OK(timerfd_settime(timer, 0, &(struct itimerspec){0}, &old));
    RETURNS(units(2).tv_sec, old.it_interval.tv_sec);
    struct pollfd ready = {timer, POLLIN, 0};
    RETURNS(0, poll(&ready, 1, 3 * unit));
    FAILS(EINVAL, timerfd_settime(timer, 0, &(struct itimerspec){.it_value = {0, -1}}, NULL));

    ready.fd = timer = descriptor(timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK));
    OK(timerfd_settime(timer, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = *in_ms(CLOCK_REALTIME, 2 * unit)}, NULL));
    uint64_t count;
    FAILS(EAGAIN, read(timer, &count, 8));
    RETURNS(1, poll(&ready, 1, -1));
    RETURNS(1, expirations(NULL));
    OK(timerfd_gettime(timer, &old));
    assert(!old.it_value.tv_sec && !old.it_value.tv_nsec);
}
