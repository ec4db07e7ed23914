// A system call that is given memory which it cannot use fails with EFAULT, and does not crash.
#include "check.h"
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

int main(void) {
    void *none = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *fixed = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int ends[2], timer = timerfd_create(CLOCK_MONOTONIC, 0);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    FAILS(write(ends[0], none, 1), EFAULT);
    FAILS(writev(ends[0], none, 1), EFAULT);
    FAILS(syscall(SYS_writev, ends[0], fixed, 5000), EINVAL);
    FAILS(sendmsg(ends[0], none, 0), EFAULT);
    FAILS(sendmsg(ends[0], &(struct msghdr){.msg_iov = none, .msg_iovlen = 1}, 0), EFAULT);
    FAILS(sendmsg(ends[0], &(struct msghdr){.msg_control = none, .msg_controllen = 24}, 0), EFAULT);
    FAILS(sendmmsg(ends[0], none, 1, 0), EFAULT);
    FAILS(connect(socket(AF_UNIX, SOCK_STREAM, 0), none, 16), EFAULT);
    FAILS(sendto(socket(AF_UNIX, SOCK_DGRAM, 0), "x", 1, 0, none, 16), EFAULT);
    FAILS(recvmsg(ends[0], none, 0), EFAULT);
    FAILS(poll(none, 1, 0), EFAULT);
    FAILS(select(1, none, NULL, NULL, NULL), EFAULT);
    FAILS(pipe(fixed), EFAULT);
    FAILS(open(none, O_RDONLY), EFAULT);
    FAILS(nanosleep(none, NULL), EFAULT);
    FAILS(getrandom(fixed, 8, 0), EFAULT);
    FAILS(read(open("/dev/urandom", O_RDONLY), fixed, 8), EFAULT);
    FAILS(signalfd(-1, none, 0), EFAULT);
    FAILS(sigaltstack(none, NULL), EFAULT);
    FAILS(sigpending(fixed), EFAULT);
    FAILS(sigtimedwait(none, NULL, NULL), EFAULT);
    FAILS(getitimer(ITIMER_REAL, fixed), EFAULT);
    FAILS(timerfd_gettime(timer, fixed), EFAULT);
    FAILS(syscall(SYS_rt_sigaction, SIGUSR1, none, NULL, 8), EFAULT);
    FAILS(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, fixed), EFAULT);
    FAILS(syscall(SYS_futex, none, 0, 0, NULL), EFAULT);
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
    FAILS(read(timer, fixed, 8), EFAULT);
}
