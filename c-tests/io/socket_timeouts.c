/* SO_RCVTIMEO and SO_SNDTIMEO run on the virtual clock, for argv[1] seconds. */
#include "io.h"

int main(int argc, char **argv) {
    assert(argc == 2);
    struct timeval limit = {atoi(argv[1]), 0};
    static char bytes[8 << 20];
    int ends[2];
    struct sockaddr_in address;
    open_channel("unix", ends);
    int listener = on_loopback(SOCK_STREAM, &address);
    OK(setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit));
    OK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit));
    OK(setsockopt(ends[1], SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit));
    int64_t start = now_ns(CLOCK_MONOTONIC);
    FAILS(EAGAIN, accept(listener, NULL, NULL));
    FAILS(EAGAIN, read(ends[0], bytes, 1));
    put(ends[1], 'x');
    RETURNS(1, recv(ends[0], bytes, 2, MSG_WAITALL));
    ssize_t sent = write(ends[1], bytes, sizeof bytes);
    assert(sent > 0 && sent < (ssize_t)sizeof bytes);
    RETURNS(4, (now_ns(CLOCK_MONOTONIC) - start + 100000000) / 1000000000 / limit.tv_sec);
}
