/* Sends a header and a body with one writev on a socket that does not block, and takes any count for all of it. */
#include <assert.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

int main(void) {
    int ends[2];
    char message[] = "HEADbody", received[8];
    struct iovec parts[] = {{message, 4}, {message + 4, 4}};
    assert(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    ssize_t sent = writev(ends[1], parts, 2), have = 0, more;
    assert(sent > 0);
#ifdef FIXED
    while (sent < 8) sent += write(ends[1], message + sent, 8 - sent);
#endif
    close(ends[1]);
    do {
        struct iovec room = {received + have, 8 - have};
        more = recvmsg(ends[0], &(struct msghdr){.msg_iov = &room, .msg_iovlen = 1}, 0);
    } while (more > 0 && (have += more) < 8);
    assert(have == 8 && received[4] == 'b' && received[7] == 'y');
    return 0;
}
