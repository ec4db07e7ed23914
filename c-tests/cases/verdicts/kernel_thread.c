// kernel_thread NAME: what Linux keeps for each thread stays with that thread, or else the run is refused.
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>

static int ends[2];
static atomic_int is_owner, handled_by;

static void *set_slack(void *unused) {
    assert(prctl(PR_SET_TIMERSLACK, 1234) == 0 && prctl(PR_GET_TIMERSLACK) == 1234);
    return unused;
}

static void note_thread(int number) { handled_by = number == SIGIO ? gettid() : -1; }

static void *own_pipe(void *unused) {
    assert(fcntl(ends[0], F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()}) == 0);
    assert(fcntl(ends[0], F_SETFL, O_ASYNC) == 0);
    is_owner = 1;
    while (!handled_by) usleep(1000);
    assert(handled_by == gettid());
    return unused;
}

static void *own_for_a_while(void *unused) {
    int fd = open("/dev/null", O_RDONLY);
    assert(fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()}) == 0 && close(fd) == 0);
    is_owner = 1;
    while (!handled_by) usleep(1000);
    return unused;
}

static long microseconds(int whose) {
    struct rusage usage;
    assert(getrusage(whose, &usage) == 0);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
}

static void *compute(void *unused) {
    while (microseconds(RUSAGE_THREAD) < 50000) {}
    return unused;
}

static void *drain(void *unused) {
    char part[4096];
    while (read(ends[0], part, sizeof part) > 0) {}
    return unused;
}

static void *filter_calls(void *unused) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
    return unused;
}

static void *set_own_id(void *unused) {
    assert(syscall(SYS_setresuid, -1, geteuid(), -1) == 0);
    return unused;
}

int main(int argc, char **argv) {
    assert(argc == 2 && pipe(ends) == 0);
    if (!strcmp(argv[1], "slack")) {
        int before = prctl(PR_GET_TIMERSLACK);
        pthread_join(start(set_slack, NULL), NULL);
        assert(prctl(PR_GET_TIMERSLACK) == before);
    } else if (!strcmp(argv[1], "owner")) {
        signal(SIGIO, note_thread);
        pthread_t owner = start(own_pipe, NULL);
        while (!is_owner) usleep(1000);
        assert(write(ends[1], "", 1) == 1);
        pthread_join(owner, NULL);
    } else if (!strcmp(argv[1], "former_owner")) {
        sigset_t io;
        sigemptyset(&io), sigaddset(&io, SIGIO), sigprocmask(SIG_BLOCK, &io, NULL);
        pthread_t former = start(own_for_a_while, NULL);
        while (!is_owner) usleep(1000);
        assert(fcntl(ends[0], F_SETOWN, getpid()) == 0 && fcntl(ends[0], F_SETFL, O_ASYNC) == 0);
        assert(write(ends[1], "", 1) == 1 && sigtimedwait(&io, NULL, &(struct timespec){.tv_sec = 2}) == SIGIO);
        handled_by = gettid();
        pthread_join(former, NULL);
    } else if (!strcmp(argv[1], "usage")) {
        pthread_join(start(compute, NULL), NULL);
        assert(microseconds(RUSAGE_THREAD) < 40000 && microseconds(RUSAGE_SELF) >= 40000);
    } else if (!strcmp(argv[1], "vmsplice")) {
        static char data[200000];
        pthread_t reader = start(drain, NULL);
        for (ssize_t left = sizeof data, moved; left > 0; left -= moved) {
            assert((moved = vmsplice(ends[1], &(struct iovec){data, left}, 1, 0)) > 0);
        }
        close(ends[1]);
        pthread_join(reader, NULL);
    } else {
        pthread_join(start(strcmp(argv[1], "seccomp") ? set_own_id : filter_calls, NULL), NULL);
    }
}
