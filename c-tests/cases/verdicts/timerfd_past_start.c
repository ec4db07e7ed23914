// timerfd_create(2): a periodic timer counts from its absolute first expiry, also one in the past.
#define _GNU_SOURCE
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <stdint.h>
#include <sys/timerfd.h>
int main(void) {
    int fd = timerfd_create(CLOCK_REALTIME, 0);
    struct itimerspec setting = {.it_interval = {10, 0}};
    clock_gettime(CLOCK_REALTIME, &setting.it_value);
    setting.it_value.tv_sec -= 35;
    timerfd_settime(fd, TFD_TIMER_ABSTIME, &setting, NULL);
    uint64_t count = 0;
    if (read(fd, &count, sizeof count) != sizeof count) return 2;
    timerfd_gettime(fd, &setting);
    printf("%d expiries, next in %ld s\n", (int)count, (long)setting.it_value.tv_sec);
    return count != 4 || setting.it_value.tv_sec != 4;
}
