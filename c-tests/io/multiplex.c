/* poll, select and epoll in every spelling wake for another thread's write, and time out. */
#include "io.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>

static int quiet[2], counter, epoll;

static void *count_one(void *arg) {
    OK(eventfd_write(counter, 1));
    return arg;
}

static int wait_in(int way, int ms) {
    struct pollfd fds[] = {{quiet[0], POLLIN, 0}, {-1, POLLIN, 0}, {counter, POLLIN, 0}};
    struct timespec fine = {ms / 1000, ms % 1000 * 1000000};
    struct timeval coarse = {ms / 1000, ms % 1000 * 1000};
    struct epoll_event event;
    sigset_t none;
    sigemptyset(&none);
    fd_set set;
    FD_ZERO(&set);
    FD_SET(quiet[0], &set);
    FD_SET(counter, &set);
    int ready;
    switch (way) {
    case 0:
    case 1:
        ready = way ? ppoll(fds, 3, ms < 0 ? NULL : &fine, &none) : poll(fds, 3, ms);
        assert(!fds[0].revents && fds[2].revents == (ready ? POLLIN : 0));
        return ready;
    case 2:
    case 3:
        ready = way == 2 ? select(counter + 1, &set, NULL, NULL, ms < 0 ? NULL : &coarse)
                         : pselect(counter + 1, &set, NULL, NULL, ms < 0 ? NULL : &fine, &none);
        assert(!FD_ISSET(quiet[0], &set) && !!FD_ISSET(counter, &set) == ready);
        assert(way == 3 || ready || (coarse.tv_sec == 0 && coarse.tv_usec == 0));
        return ready;
    case 4: return epoll_wait(epoll, &event, 1, ms);
    default: return epoll_pwait(epoll, &event, 1, ms, &none);
    }
}

int main(void) {
    eventfd_t value;
    OK(pipe(quiet));
    counter = descriptor(eventfd(0, 0));
    epoll = descriptor(epoll_create1(0));
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, counter, &(struct epoll_event){.events = EPOLLIN | EPOLLET}));
    for (int way = 0; way < 6; way++) {
        RETURNS(0, wait_in(way, 0));
        TIMES_OUT(0, CLOCK_MONOTONIC, wait_in(way, 2));
        pthread_t thread = spawn(count_one, NULL);
        RETURNS(1, wait_in(way, way % 2 ? -1 : LONG_MS));
        join(thread);
        /* An edge is reported once. */
        RETURNS(way < 4, wait_in(way, 1));
        OK(eventfd_read(counter, &value));
    }
}
