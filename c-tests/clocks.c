/* The clocks agree, every sleep takes its time, and a sleeper wakes while another thread is busy.

BEGIN_TEST_SPEC
["ok"]
END_TEST_SPEC
*/
#include "test.h"

#include <sys/time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool stop;

static void *work_until_stopped(void *arg) {
    for (bool stopped = false; !stopped;) {
        OK(pthread_mutex_lock(&lock));
        stopped = stop;
        OK(pthread_mutex_unlock(&lock));
    }
    return arg;
}

int main(void) {
    const struct timespec span = {.tv_nsec = 2000000};
    TIMES_OUT(0, CLOCK_MONOTONIC, usleep(2000));
    TIMES_OUT(0, CLOCK_BOOTTIME, nanosleep(&span, NULL));
    TIMES_OUT(0, CLOCK_REALTIME, clock_nanosleep(CLOCK_MONOTONIC, 0, &span, NULL));
    TIMES_OUT(0, CLOCK_REALTIME, clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, deadline, NULL));
    TIMES_OUT(0, CLOCK_MONOTONIC, clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, deadline, NULL));
    FAILS(EINVAL, nanosleep(&(struct timespec){.tv_nsec = 1000000000}, NULL));
    RETURNS(EINVAL, clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){.tv_sec = -1}, NULL));

    struct timeval of_day;
    struct timespec utc;
    time_t first = time(NULL);
    OK(gettimeofday(&of_day, NULL));
    RETURNS(TIME_UTC, timespec_get(&utc, TIME_UTC));
    time_t last = now_ns(CLOCK_REALTIME) / 1000000000;
    assert(first <= of_day.tv_sec && of_day.tv_sec <= utc.tv_sec && utc.tv_sec <= last);
    assert(last - first < 60);

    pthread_t worker = spawn(work_until_stopped, NULL);
    OK(usleep(100));
    OK(pthread_mutex_lock(&lock));
    stop = true;
    OK(pthread_mutex_unlock(&lock));
    join(worker);
    printf("ok");
}
