/* What the programs about descriptors and processes share. */
#ifndef IO_H
#define IO_H

#include "../test.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

static inline int descriptor(int result) {
    if (result < 0) perror("no descriptor");
    assert(result >= 0);
    return result;
}

static inline void put(int fd, char byte) { RETURNS(1, write(fd, &byte, 1)); }

static inline char take(int fd) {
    char byte;
    RETURNS(1, read(fd, &byte, 1));
    return byte;
}

/* A socket on a free port of the loopback interface, which listens if it is a stream. */
static inline int on_loopback(int type, struct sockaddr_in *address) {
    int fd = descriptor(socket(AF_INET, type, 0));
    socklen_t length = sizeof *address;
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    OK(bind(fd, address, length));
    OK(getsockname(fd, address, &length));
    if (type == SOCK_STREAM) OK(listen(fd, 1));
    return fd;
}

static inline int connected_to(const struct sockaddr_in *address) {
    int fd = descriptor(socket(AF_INET, SOCK_STREAM, 0));
    OK(connect(fd, address, sizeof *address));
    return fd;
}

/* Makes a "pipe", a "unix" pair or a "tcp" connection; ends[1] writes to ends[0]. */
static inline void open_channel(const char *kind, int ends[2]) {
    if (!strcmp(kind, "pipe")) {
        OK(pipe(ends));
    } else if (!strcmp(kind, "unix")) {
        OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    } else {
        struct sockaddr_in address;
        int listener = on_loopback(SOCK_STREAM, &address);
        ends[1] = connected_to(&address);
        ends[0] = descriptor(accept(listener, NULL, NULL));
        OK(close(listener));
    }
}

static inline int exit_status_of(pid_t child) {
    int status;
    RETURNS(child, waitpid(child, &status, 0));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Makes a scratch file that has no name. */
static inline int nameless_file(void) { return descriptor(fileno(tmpfile())); }

#endif
