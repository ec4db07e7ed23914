// Rule: POSIX tcsetpgrp: a background process that blocks SIGTTOU may make the call, and no signal is sent.
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <pty.h>
#include <sys/wait.h>
int main(void) {
    int master, status;
    pid_t leader = forkpty(&master, NULL, NULL, NULL);
    if (leader == 0) {
        if (fork() == 0) {
            sigset_t set;
            sigemptyset(&set);
            sigaddset(&set, SIGTTOU);
            sigprocmask(SIG_BLOCK, &set, NULL);
            setpgid(0, 0);
            _exit(tcsetpgrp(0, getpid()) != 0);
        }
        wait(&status);
        _exit(status != 0);
    }
    waitpid(leader, &status, 0);
    return status != 0;
}
