/* A thread waits, in the way argv[1], for a byte that only main could send, and main waits for that thread. */
#include "io.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

static void *wait_for_ever(void *way) {
    int ends[2];
    eventfd_t value;
    struct sockaddr_in address;
    struct epoll_event event = {.events = EPOLLIN};
    if (!strcmp(way, "eventfd")) {
        eventfd_read(eventfd(0, 0), &value);
    } else if (!strcmp(way, "accept")) {
        int listener = on_loopback(SOCK_STREAM, &address);
        connected_to(&address);
        for (;;) descriptor(accept(listener, NULL, NULL));
    } else if (!strcmp(way, "epoll")) {
        int epoll = epoll_create1(0);
        OK(pipe(ends));
        OK(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event));
        epoll_wait(epoll, &event, 1, -1);
    } else if (!strcmp(way, "full")) {
        OK(pipe(ends));
        for (;;) RETURNS(4096, write(ends[1], &(char[4096]){0}, 4096));
    } else if (!strcmp(way, "after-spawn")) {
        OK(pipe2(ends, O_CLOEXEC));
        OK(system("true"));
        take(ends[0]);
    } else {
        open_channel(way, ends);
        take(ends[0]);
    }
    return NULL;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    join(spawn(wait_for_ever, argv[1]));
}
