// timerfd_create(2): poll and epoll report a timer only as readable, once it has expired.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <time.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
int main(void) {
    int set = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET};
    epoll_ctl(set, EPOLL_CTL_ADD, timer, &event);
    int count = epoll_wait(set, &event, 1, 50);
    printf("%d events from a timer that was never set\n", count);
    return count != 0;
}
