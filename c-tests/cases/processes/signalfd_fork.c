// Rule: signalfd(2), fork(2) semantics: each process's copy reports its own signals.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
int main(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    struct pollfd watch = {signalfd(-1, &set, 0), POLLIN, 0};
    if (fork() == 0) _exit(raise(SIGUSR1));
    wait(NULL);
    int ready = poll(&watch, 1, 0);
    printf("readable for the child's signal: %d\n", ready);
    return ready;
}
