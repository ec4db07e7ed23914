// recvmmsg(2): the timeout is checked after each datagram.
#define _GNU_SOURCE
#include <time.h>
#include <sys/socket.h>
int main(void) {
    int ends[2];
    char bytes[2];
    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    send(ends[0], "a", 1, 0);
    struct iovec parts[2] = {{bytes, 1}, {bytes + 1, 1}};
    struct mmsghdr messages[2] = {{.msg_hdr = {.msg_iov = parts, .msg_iovlen = 1}}, {.msg_hdr = {.msg_iov = parts + 1, .msg_iovlen = 1}}};
    struct timespec none = {0, 0};
    return recvmmsg(ends[1], messages, 2, 0, &none) != 1;
}
