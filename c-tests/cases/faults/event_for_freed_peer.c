/* Models a proxy that closes both sides of a connection at the event for the server's side.
 * The batch may still hold an event for the client's side, since epoll promises no order. */
#include <assert.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { CLIENT, SERVER };

int main(void) {
    int set = epoll_create1(0), is_open = 1;
    for (int side = CLIENT; side <= SERVER; side++) {
        struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.u64 = side};
        assert(!epoll_ctl(set, EPOLL_CTL_ADD, eventfd(1, 0), &event));
    }
    while (is_open) {
        struct epoll_event events[8];
        int count = epoll_wait(set, events, 8, -1);
        for (int i = 0; i < count; i++) {
#ifdef FIXED
            if (!is_open) break;
#endif
            assert(is_open);
            if (events[i].data.u64 == SERVER) is_open = 0;
        }
    }
    return 0;
}
