/* Each blocking call can be cancelled, and a signal ends it or restarts it as on Linux. */
#include "io.h"

#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>

enum { READ, RECV, ACCEPT, WAIT, FGETS, RESTARTING = FGETS, POLL, SELECT, EPOLL, WAYS };
static int ends[2], listener, epoll;
static pid_t child;
static FILE *stream;
static _Atomic int handled, returned;

static void *block(void *way) {
    char bytes[4];
    long result;
    switch ((intptr_t)way) {
    case READ: result = read(ends[0], bytes, 1); break;
    case RECV: result = recv(ends[0], bytes, 1, 0); break;
    case ACCEPT: result = accept(listener, NULL, NULL); break;
    case WAIT: result = waitpid(child, NULL, 0); break;
    case FGETS: result = fgets(bytes, sizeof bytes, stream) ? 0 : -1; break;
    case POLL: result = poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1); break;
    case SELECT: result = select(0, NULL, NULL, NULL, NULL); break;
    default: result = epoll_wait(epoll, &(struct epoll_event){0}, 1, -1);
    }
    FAILS(EINTR, result);
    returned = 1;
    return NULL;
}

static void count(int number) { handled += number == SIGUSR1; }

static void interrupt(intptr_t way, int flags) {
    OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count, .sa_flags = flags}, NULL));
    bool restarts = flags && way <= RESTARTING;
    handled = returned = 0;
    pthread_t thread = spawn(block, (void *)way);
    while (restarts ? handled < 3 : !returned) {
        pthread_kill(thread, SIGUSR1);
        usleep(100);
    }
    if (restarts) OK(pthread_cancel(thread));
    RETURNS((long)(restarts ? PTHREAD_CANCELED : NULL), join(thread));
}

static void *signal_the_process(void *arg) {
    OK(kill(getpid(), SIGUSR1));
    return arg;
}

static void wait_for_blocked_signals(void) {
    sigset_t set, none;
    sigemptyset(&none);
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
    handled = 0;
    pthread_t thread = spawn(signal_the_process, NULL);
    FAILS(EINTR, ppoll(NULL, 0, NULL, &none));
    RETURNS(1, handled);
    join(thread);

    struct pollfd signals = {descriptor(signalfd(-1, &set, 0)), POLLIN, 0};
    struct signalfd_siginfo info;
    for (int polls = 0; polls < 2; polls++) {
        RETURNS(0, poll(&signals, 1, 0));
        thread = spawn(signal_the_process, NULL);
        if (polls) RETURNS(1, poll(&signals, 1, -1));
        RETURNS(sizeof info, read(signals.fd, &info, sizeof info));
        assert(info.ssi_signo == SIGUSR1 && info.ssi_pid == (uint32_t)getpid());
        join(thread);
    }
    RETURNS(1, handled);
}

int main(void) {
    int lifeline[2];
    OK(pipe(lifeline));
    if (!(child = fork())) _exit(close(lifeline[1]) || read(lifeline[0], &child, 1));
    struct sockaddr_in address;
    open_channel("unix", ends);
    stream = fdopen(ends[0], "r");
    listener = on_loopback(SOCK_STREAM, &address);
    epoll = descriptor(epoll_create1(0));
    for (intptr_t way = 0; way < WAYS; way++) {
        pthread_t thread = spawn(block, (void *)way);
        OK(pthread_cancel(thread));
        RETURNS((long)PTHREAD_CANCELED, join(thread));
        interrupt(way, 0);
        interrupt(way, SA_RESTART);
    }
    OK(close(lifeline[1]));
    RETURNS(0, exit_status_of(child));
    wait_for_blocked_signals();
}
