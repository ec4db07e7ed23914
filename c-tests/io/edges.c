/* Calls that must not block, and their errors. */
#include "io.h"

#include <sys/eventfd.h>

static void *idle(void *fd) {
    take(*(int *)fd);
    return NULL;
}

int main(void) {
    int bystander[2], ends[2];
    char byte = 0;
    OK(pipe(bystander));
    pthread_t thread = spawn(idle, &bystander[0]);
    signal(SIGPIPE, SIG_IGN);

    OK(pipe(ends));
    RETURNS(0, read(ends[0], &byte, 0));
    FAILS(EBADF, read(ends[1], &byte, 1));
    FAILS(EBADF, write(ends[0], &byte, 1));
    FAILS(EBADF, read(-1, &byte, 1));
    FAILS(ENOTSOCK, recv(ends[0], &byte, 1, 0));
    /* The last page still takes bytes when poll already calls the pipe full. */
    for (int room = fcntl(ends[1], F_GETPIPE_SZ); room > 0; room -= 64) RETURNS(64, write(ends[1], &(char[64]){0}, 64));
    OK(fcntl(ends[1], F_SETFL, O_NONBLOCK));
    FAILS(EAGAIN, write(ends[1], &byte, 1));
    OK(close(ends[0]));
    FAILS(EPIPE, write(ends[1], &byte, 1));

    OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    FAILS(EAGAIN, recv(ends[0], &byte, 1, MSG_DONTWAIT));
    RETURNS(0, read(ends[0], &byte, 0));
    put(ends[1], 'x');
    char longer[8];
    RETURNS(1, recv(ends[0], longer, sizeof longer, MSG_WAITALL));

    int counter = descriptor(eventfd(0, EFD_NONBLOCK));
    eventfd_t value;
    FAILS(EAGAIN, eventfd_read(counter, &value));
    FAILS(EINVAL, read(descriptor(eventfd(0, 0)), &byte, 1));

    struct sockaddr_in address;
    int listener = on_loopback(SOCK_STREAM, &address);
    FAILS(ENOTCONN, read(listener, &byte, 1));
    OK(shutdown(listener, SHUT_RDWR));
    FAILS(EINVAL, accept(listener, NULL, NULL));
    FAILS(ECONNREFUSED, connect(socket(AF_INET, SOCK_STREAM, 0), &address, sizeof address));

    /* A number that is used again names something else. */
    OK(pipe(ends));
    RETURNS(ends[0], dup2(nameless_file(), ends[0]));
    RETURNS(0, read(ends[0], &byte, 1));

    put(bystander[1], 'x');
    join(thread);
}
