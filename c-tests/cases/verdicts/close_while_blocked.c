// close(2): a call that is blocked on a descriptor keeps the file open and goes on, whatever the number then stands for.
// With an argument nothing ever comes, which is a deadlock.
#include "check.h"
#include <sys/epoll.h>
#include <sys/socket.h>

static atomic_int tid;
static int ends[2], set;
static char big[1 << 20];

static void *reader(void *arg) {
    char byte;
    tid = gettid();
    assert(read(ends[0], &byte, 1) == 1 && byte == 'x');
    return arg;
}

static void *writer(void *arg) {
    tid = gettid();
    assert(write(ends[1], big, sizeof big) == sizeof big);
    return arg;
}

static void *watcher(void *arg) {
    struct epoll_event event;
    tid = gettid();
    assert(epoll_wait(set, &event, 1, -1) == 1);
    return arg;
}

static pthread_t blocked_in(void *(*routine)(void *)) {
    tid = 0;
    pthread_t thread = start(routine, NULL);
    await_blocked(&tid);
    return thread;
}

int main(int argc, char **argv) {
    (void)argv;
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pthread_t thread = blocked_in(reader);
    close(ends[0]);
    if (argc > 1) return pthread_join(thread, NULL);
    assert(open("/dev/zero", O_RDONLY) == ends[0] && write(ends[1], "x", 1) == 1);
    pthread_join(thread, NULL);
    assert(read(ends[1], big, 1) == 0);

    assert(pipe(ends) == 0);
    thread = blocked_in(writer);
    assert(dup2(ends[0], ends[1]) == ends[1]);
    size_t total = 0;
    for (ssize_t got; (got = read(ends[0], big, 1 << 16)) > 0;) total += got;
    assert(total == sizeof big);
    pthread_join(thread, NULL);

    assert(pipe(ends) == 0);
    set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){.events = EPOLLIN});
    thread = blocked_in(watcher);
    assert(close(set) == 0 && write(ends[1], "x", 1) == 1);
    pthread_join(thread, NULL);
}
