/* UDP on loopback, a Unix listener with a short queue, and a descriptor that is sent over a socket. */
#include "io.h"

#include <sys/un.h>

static struct sockaddr_un name = {.sun_family = AF_UNIX};
static socklen_t name_length = sizeof(sa_family_t);

static void *answer(void *fd) {
    struct sockaddr_in from;
    socklen_t length = sizeof from;
    char byte;
    RETURNS(1, recvfrom(*(int *)fd, &byte, 1, 0, &from, &length));
    byte++;
    RETURNS(1, sendto(*(int *)fd, &byte, 1, 0, &from, length));
    return NULL;
}

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static void *send_a_pipe(void *letter) {
    int fd = descriptor(socket(AF_UNIX, SOCK_STREAM, 0)), ends[2];
    OK(connect(fd, &name, name_length));
    OK(pipe(ends));
    union rights rights = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), &ends[1], sizeof(int));
    struct msghdr message = {NULL, 0, &(struct iovec){letter, 1}, 1, &rights, sizeof rights, 0};
    RETURNS(1, sendmsg(fd, &message, 0));
    OK(close(ends[1]));
    RETURNS(*(char *)letter, take(ends[0]));
    return NULL;
}

static void *answer_through_pipes(void *listener) {
    for (int i = 0; i < 3; i++) {
        char letter;
        int end;
        union rights rights;
        struct msghdr message = {NULL, 0, &(struct iovec){&letter, 1}, 1, &rights, sizeof rights, 0};
        RETURNS(1, recvmsg(descriptor(accept(*(int *)listener, NULL, NULL)), &message, 0));
        memcpy(&end, CMSG_DATA(&rights.header), sizeof end);
        put(end, letter);
    }
    return NULL;
}

int main(void) {
    struct sockaddr_in address;
    int server = on_loopback(SOCK_DGRAM, &address), client = descriptor(socket(AF_INET, SOCK_DGRAM, 0));
    pthread_t thread = spawn(answer, &server);
    RETURNS(1, sendto(client, "a", 1, 0, &address, sizeof address));
    RETURNS('b', take(client));
    join(thread);

    int listener = descriptor(socket(AF_UNIX, SOCK_STREAM, 0));
    OK(bind(listener, &name, name_length));
    name_length = sizeof name;
    OK(getsockname(listener, &name, &name_length));
    OK(listen(listener, 0));
    thread = spawn(answer_through_pipes, &listener);
    for_each_letter("abc", send_a_pipe);
    join(thread);
}
