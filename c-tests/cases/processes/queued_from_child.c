// Rule: POSIX 2.4.2, signal(7): real-time signals of one number arrive in the order sent, and none is lost.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <sys/wait.h>
int main(int argc, char **argv) {
    int total = argc > 1 ? atoi(argv[1]) : 20, got = 0, misplaced = 0;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    pid_t parent = getpid();
    if (fork() == 0) {
        for (int value = 0; value < total; value++) sigqueue(parent, SIGRTMIN, (union sigval){value});
        _exit(0);
    }
    wait(NULL);
    siginfo_t info;
    while (sigtimedwait(&set, &info, &(struct timespec){0, 0}) > 0) misplaced += info.si_value.sival_int != got++;
    printf("%d of %d arrived, %d out of order\n", got, total, misplaced);
    return got != total || misplaced;
}
