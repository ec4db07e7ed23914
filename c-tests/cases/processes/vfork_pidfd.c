// Rule: clone(2): CLONE_PIDFD stores the descriptor in the parent's memory.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sched.h>
#include <sys/wait.h>
static char stack[1 << 16];
static int child(void *arg) { _exit(arg != NULL); }
int main(void) {
    int pidfd = -1;
    int pid = clone(child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, NULL, &pidfd);
    printf("clone %s, pidfd %d\n", pid > 0 ? "succeeded" : "failed", pidfd);
    siginfo_t info;
    return waitid(P_PIDFD, pidfd, &info, WEXITED) != 0;
}
