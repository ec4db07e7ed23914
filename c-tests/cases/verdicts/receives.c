// socket(7), termios(3), timer_gettime(2) and signalfd(2): reads that wait for more than a byte, for less, or for one thread.
#include "check.h"
#include <netinet/in.h>
#include <pty.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

static atomic_int tid;
static int ends[2], signals;

static void *sends_late(void *arg) {
    await_blocked(&tid);
    assert(write(ends[1], "cd", 2) == 2);
    return arg;
}

static int is_readable(int fd) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN | POLLOUT}, 1, 0);
}

static void *sees_no_signal(void *arg) {
    assert(!is_readable(signals));
    return arg;
}

static void with_helper(ssize_t expected) {
    char bytes[8];
    tid = 0;
    pthread_t thread = start(sends_late, NULL);
    tid = gettid();
    assert(read(ends[0], bytes, sizeof bytes) == expected);
    pthread_join(thread, NULL);
}

int main(void) {
    char bytes[8];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){4}, sizeof(int));
    assert(write(ends[1], "ab", 2) == 2);
    with_helper(4);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 10000}, sizeof(struct timeval));
    assert(write(ends[1], "ab", 2) == 2 && read(ends[0], bytes, sizeof bytes) == 2);

    int listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    assert(bind(listener, (void *)&at, sizeof at) == 0 && listen(listener, 1) == 0);
    FAILS(recv(listener, bytes, 4, MSG_PEEK | MSG_WAITALL), ENOTCONN);

    struct termios mode;
    assert(openpty(&ends[1], &ends[0], NULL, NULL, NULL) == 0 && tcgetattr(ends[0], &mode) == 0);
    cfmakeraw(&mode);
    mode.c_cc[VMIN] = 0, mode.c_cc[VTIME] = 1;
    assert(tcsetattr(ends[0], TCSANOW, &mode) == 0 && read(ends[0], bytes, 1) == 0);
    mode.c_cc[VTIME] = 200;
    assert(tcsetattr(ends[0], TCSANOW, &mode) == 0);
    with_helper(2);

    sigset_t set;
    struct signalfd_siginfo record;
    sigemptyset(&set), sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    signals = signalfd(-1, &set, 0);
    raise(SIGUSR1);
    pthread_join(start(sees_no_signal, NULL), NULL);
    assert(is_readable(signals) && sigwaitinfo(&set, NULL) == SIGUSR1 && !is_readable(signals));
    raise(SIGUSR1);
    struct iovec halves[] = {{&record, 2}, {(char *)&record + 2, sizeof record - 2}};
    assert(readv(signals, halves, 2) == sizeof record && record.ssi_signo == SIGUSR1);

    timer_t timer;
    struct itimerspec setting = {.it_value.tv_nsec = 1000};
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_NONE}, &timer);
    timer_settime(timer, 0, &setting, NULL);
    usleep(1000);
    assert(timer_gettime(timer, &setting) == 0 && setting.it_value.tv_nsec == 0);
}
