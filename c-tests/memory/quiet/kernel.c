/* Data handed over through the kernel. The argument names the way. */
#define _GNU_SOURCE
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../together.h"

static int data, ends[2];
static pthread_t first_thread;
static sigset_t wanted;
static volatile sig_atomic_t handled;

static void by_write(void) { data = 1, assert(eventfd_write(ends[1], 1) == 0); }
static void by_close(void) { data = 1, close(ends[1]); }

static void on_read(void) {
    char message[8];
    assert(read(ends[0], message, sizeof message) >= 0 && data == 1);
}

static void on_poll(void) { assert(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1) == 1 && data == 1); }
static void on_stream(void) { assert(fgetc(fdopen(ends[0], "r")) == 1 && data == 1); }

static void on_epoll(void) {
    struct epoll_event event = {.events = EPOLLIN};
    int set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event);
    assert(epoll_wait(set, &event, 1, -1) == 1 && data == 1);
}

static void under_stream_lock(void) {
    flockfile(stdout);
    data++;
    funlockfile(stdout);
}

static void *by_signal(void *unused) {
    data = 1;
    pthread_kill(first_thread, SIGUSR1);
    return unused;
}

static void handle(int number) { handled = number && data == 1; }

static void signalled(int with_handler) {
    pthread_t sender;
    sigset_t before;
    int number;
    first_thread = pthread_self();
    signal(SIGUSR1, handle);
    sigaddset(&wanted, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wanted, &before);
    pthread_create(&sender, NULL, by_signal, NULL);
    if (with_handler) sigsuspend(&before), assert(handled);
    else sigwait(&wanted, &number), assert(data == 1);
    pthread_join(sender, NULL);
}

int main(int argc, char **argv) {
    assert(argc == 2 && pipe(ends) == 0);
    if (!strcmp(argv[1], "socket")) assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    if (!strcmp(argv[1], "eventfd")) ends[0] = ends[1] = eventfd(0, 0);

    if (!strcmp(argv[1], "socket") || !strcmp(argv[1], "eventfd")) TOGETHER(by_write, on_read);
    else if (!strcmp(argv[1], "close")) TOGETHER(by_close, on_read);
    else if (!strcmp(argv[1], "poll")) TOGETHER(by_write, on_poll);
    else if (!strcmp(argv[1], "epoll")) TOGETHER(by_write, on_epoll);
    else if (!strcmp(argv[1], "stream")) TOGETHER(by_write, on_stream);
    else if (!strcmp(argv[1], "flockfile")) TOGETHER(under_stream_lock, under_stream_lock);
    else if (!strcmp(argv[1], "handler")) signalled(1);
    else if (!strcmp(argv[1], "sigwait")) signalled(0);
    else return 2;
}
