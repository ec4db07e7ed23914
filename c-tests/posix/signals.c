/* Masks, pending sets, the ways to send a signal and the ways to wait for one. */
#include "../test.h"

#include <signal.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static __thread volatile int handled;
static __thread siginfo_t last;
static sem_t never;

static void record(int number, siginfo_t *info, void *context) {
    assert(context && number == info->si_signo);
    last = *info;
    handled++;
}

static void handle(int number, int flags) {
    OK(sigaction(number, &(struct sigaction){.sa_sigaction = record, .sa_flags = SA_SIGINFO | flags}, NULL));
}

static sigset_t *only(int number) {
    static __thread sigset_t set;
    sigemptyset(&set);
    if (number) sigaddset(&set, number);
    return &set;
}

static bool is_pending(int number) {
    sigset_t set;
    OK(sigpending(&set));
    return sigismember(&set, number);
}

static void *suspend(void *arg) {
    FAILS(EINTR, sigsuspend(only(0)));
    RETURNS(1, handled);
    OK(raise(SIGUSR1));
    assert(handled == 1 && is_pending(SIGUSR1));
    return arg;
}

static void masks(void) {
    handle(SIGUSR1, 0);
    OK(raise(SIGUSR1));
    assert(handled == 1 && last.si_pid == getpid());
    OK(pthread_sigmask(SIG_BLOCK, only(SIGUSR1), NULL));
    pthread_t thread = spawn(suspend, NULL);
    OK(pthread_kill(thread, SIGUSR1));
    join(thread);
    assert(!is_pending(SIGUSR1));
    OK(kill(getpid(), SIGUSR1));
    OK(kill(getpid(), SIGUSR1));
    assert(handled == 1 && is_pending(SIGUSR1));
    OK(pthread_sigmask(SIG_UNBLOCK, only(SIGUSR1), NULL));
    RETURNS(2, handled);

    handle(SIGURG, SA_RESETHAND);
    OK(raise(SIGURG));
    OK(raise(SIGURG));
    RETURNS(3, handled);
    RETURNS(EINVAL, pthread_kill(pthread_self(), 1000));
    FAILS(EINVAL, sigaction(SIGKILL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL));
}

static void *accept_in_order(void *arg) {
    siginfo_t info;
    int number;
    for (int value = 0; value < 3; value++) {
        RETURNS(SIGRTMIN, sigwaitinfo(only(SIGRTMIN), &info));
        assert(info.si_value.sival_int == value && info.si_code == SI_QUEUE);
    }
    FAILS(EAGAIN, sigtimedwait(only(SIGRTMIN), NULL, &(struct timespec){0, 1000000}));
    OK(sigwait(only(SIGTERM), &number));
    RETURNS(SIGTERM, number);
    return arg;
}

static void queues(void) {
    OK(pthread_sigmask(SIG_BLOCK, only(SIGRTMIN), NULL));
    OK(pthread_sigmask(SIG_BLOCK, only(SIGTERM), NULL));
    pthread_t thread = spawn(accept_in_order, NULL);
    for (int value = 0; value < 3; value++) OK(sigqueue(getpid(), SIGRTMIN, (union sigval){value}));
    OK(kill(getpid(), SIGTERM));
    join(thread);
}

static _Atomic bool has_returned;

static void *interrupted(void *way) {
    struct timespec left;
    char byte;
    int ends[2];
    if (*(char *)way == 'p') FAILS(EINTR, pause());
    if (*(char *)way == 's') FAILS(EINTR, sem_wait(&never));
    if (*(char *)way == 'n') {
        FAILS(EINTR, nanosleep(&(struct timespec){3600, 0}, &left));
        assert(left.tv_sec > 3000);
    }
    if (*(char *)way == 'r') {
        OK(pipe(ends));
        FAILS(EINTR, read(ends[0], &byte, 1));
    }
    has_returned = true;
    return NULL;
}

static void interrupt(const char *way, int number) {
    has_returned = false;
    pthread_t thread = spawn(interrupted, way);
    while (!has_returned) pthread_kill(thread, number), usleep(100);
    join(thread);
}

static void ignore(int number) { (void)number; }

int main(void) {
    masks();
    queues();
    OK(sem_init(&never, 0, 0));
    for (const char *way = "psn"; *way; way++) interrupt(way, SIGUSR1);
    /* `signal` restarts calls unless it has been told not to. */
    OK(siginterrupt(SIGUSR2, 1));
    signal(SIGUSR2, ignore);
    interrupt("r", SIGUSR2);
}
