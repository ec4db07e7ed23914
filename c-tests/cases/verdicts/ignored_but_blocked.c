// Linux keeps a blocked signal pending even if it is ignored (kernel/signal.c, sig_ignored), as for SIGHUP
// under nohup. POSIX leaves it open.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <sys/wait.h>
int main(void) {
    sigset_t set;
    signal(SIGHUP, SIG_IGN);
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    if (fork() == 0) _exit(kill(getppid(), SIGHUP));
    wait(NULL);
    int got = sigtimedwait(&set, NULL, &(struct timespec){1, 0});
    printf("sigtimedwait: %d\n", got);
    return got != SIGHUP;
}
