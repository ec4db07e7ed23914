/* Single writes that are far larger than the buffer of the channel argv[1] complete, in every spelling.
   Prints a hash of the sizes that the reader saw, which a seed must fix. */
#include "io.h"

#include <sys/sendfile.h>
#include <sys/uio.h>

#ifndef SIZE
#define SIZE (6 << 20)
#endif

static int ends[2];
static unsigned char sent[SIZE], received[SIZE];
static bool is_socket;

static void *write_all(void *arg) {
    struct iovec parts[] = {{sent, 70001}, {NULL, 0}, {sent + 70001, SIZE - 70001}};
    RETURNS(SIZE, write(ends[1], sent, SIZE));
    RETURNS(SIZE, writev(ends[1], parts, 3));
    int file = nameless_file();
    RETURNS(SIZE, write(file, sent, SIZE));
    for (off_t offset = 0; offset < SIZE;) assert(sendfile(ends[1], file, &offset, SIZE) > 0);
    if (is_socket) RETURNS(SIZE, sendmsg(ends[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, 0));
    assert(!(fcntl(ends[1], F_GETFL) & O_NONBLOCK));
    OK(close(ends[1]));
    return arg;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    is_socket = strcmp(argv[1], "pipe");
    open_channel(argv[1], ends);
    for (int i = 0; i < SIZE; i++) sent[i] = i % 251;
    pthread_t writer = spawn(write_all, NULL);
    unsigned hash = 0;
    for (int round = 0; round < 3; round++) {
        for (ssize_t done = 0, got; done < SIZE; done += got) {
            got = read(ends[0], received + done, SIZE - done < 300000 ? SIZE - done : 300000);
            assert(got > 0);
            hash = hash * 31 + got;
        }
        OK(memcmp(sent, received, SIZE));
        memset(received, 0, SIZE);
    }
    if (is_socket) {
        RETURNS(SIZE, recv(ends[0], received, SIZE, MSG_WAITALL));
        OK(memcmp(sent, received, SIZE));
    }
    RETURNS(0, read(ends[0], received, 1));
    join(writer);
    printf("%u", hash);
}
