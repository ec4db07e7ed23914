/* Relies on what the manual pages promise, so no fault may break it. The argument names the promise. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

static char bytes[2 * PIPE_BUF];
static int ends[2];
static sem_t posted;

static void returns(int number) { (void)number; }

static void exits(int number) { exit(number); }

static void dies(int number) {
    unlink("kept");
    signal(number, SIG_DFL);
    raise(number);
}

static void handle(int number, void (*handler)(int), int flags) {
    assert(!sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

static void connect_ends(int kind, int length) {
    assert(!socketpair(AF_UNIX, kind, 0, ends) && write(ends[1], bytes, length) == length);
}

static void whole_transfers(void) {
    int file = open("file", O_RDWR | O_CREAT, 0600), queued;
    connect_ends(SOCK_STREAM, sizeof bytes);
    assert(recv(ends[0], bytes, 100, MSG_WAITALL) == 100);
    assert(!ioctl(ends[0], FIONREAD, &queued) && read(ends[0], bytes, queued) == queued);
    connect_ends(SOCK_STREAM, 100);
    queued = recv(ends[0], bytes, 100, MSG_PEEK);
    assert(read(ends[0], bytes, queued) == queued);
    connect_ends(SOCK_STREAM, 100);
    assert(!setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){60}, sizeof(int)) && read(ends[0], bytes, 100) >= 60);

    handle(SIGUSR1, returns, 0);
    assert(write(file, bytes, 100) == 100 && !lseek(file, 0, SEEK_SET) && read(file, bytes, 100) == 100);
    assert(!pipe2(ends, O_NONBLOCK) && write(ends[1], bytes, PIPE_BUF) == PIPE_BUF);
    assert(read(ends[0], bytes, sizeof bytes) == PIPE_BUF);
    connect_ends(SOCK_DGRAM | SOCK_NONBLOCK, 100);
    assert(read(ends[0], bytes, sizeof bytes) == 100);
    connect_ends(SOCK_SEQPACKET, 100);
    assert(read(ends[0], bytes, sizeof bytes) == 100);
}

static void *writer(void *arg) {
    assert(write(ends[1], "x", 1) == 1 && !sem_post(&posted));
    return arg;
}

static void no_interruption(void) {
    pthread_t thread;
    sigset_t blocked;
    assert(!close(creat("kept", 0600)));
    handle(SIGINT, exits, 0);
    handle(SIGTERM, dies, 0);
    handle(SIGSEGV, returns, 0);
    handle(SIGPIPE, returns, 0);
    handle(SIGUSR2, returns, 0);
    assert(!sigemptyset(&blocked) && !sigaddset(&blocked, SIGUSR2) && !sigprocmask(SIG_BLOCK, &blocked, NULL));
    assert(!usleep(1000));

    handle(SIGUSR1, returns, SA_RESTART);
    assert(!pipe(ends) && !sem_init(&posted, 0, 0) && !pthread_create(&thread, NULL, writer, NULL));
    assert(read(ends[0], bytes, 1) == 1 && !sem_wait(&posted) && !pthread_join(thread, NULL));
    assert(!access("kept", F_OK));
}

/* As epoll(7) allows, a short read counts as the end of the input until the next event. */
static void no_lost_event(void) {
    const unsigned modes[] = {0, EPOLLET, EPOLLONESHOT, EPOLLET | EPOLLONESHOT, EPOLLET | EPOLLEXCLUSIVE};
    enum { SOCKETS = sizeof modes / sizeof *modes, LENGTH = 10 };
    struct epoll_event interests[SOCKETS], events[SOCKETS];
    int set = epoll_create1(0), sockets[SOCKETS], left = SOCKETS * LENGTH;
    for (int i = 0; i < SOCKETS; i++) {
        connect_ends(SOCK_STREAM, LENGTH);
        interests[i] = (struct epoll_event){.events = EPOLLIN | modes[i], .data.u64 = i};
        assert(!epoll_ctl(set, EPOLL_CTL_ADD, sockets[i] = ends[0], &interests[i]));
    }
    while (left > 0) {
        for (int count = epoll_wait(set, events, SOCKETS, -1); count--;) {
            int i = events[count].data.u64;
            left -= read(sockets[i], bytes, sizeof bytes);
            if (modes[i] & EPOLLONESHOT) assert(!epoll_ctl(set, EPOLL_CTL_MOD, sockets[i], &interests[i]));
        }
    }
}

int main(int argc, char **argv) {
    const char *promise = argv[argc - 1];
    (!strcmp(promise, "whole") ? whole_transfers : !strcmp(promise, "events") ? no_lost_event : no_interruption)();
    return 0;
}
