// Rule: glibc 2.39 and later: pidfd_spawn stores the child's descriptor. Seen on 2.43; on 2.36 this does nothing.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <dlfcn.h>
#include <sys/wait.h>
int main(void) {
    int (*spawn)(int *, const char *, void *, void *, char **, char **) = dlsym(RTLD_DEFAULT, "pidfd_spawn");
    if (!spawn) return puts("needs glibc 2.39"), 0;
    int pidfd = -1, error = spawn(&pidfd, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ);
    printf("pidfd_spawn: %s, descriptor %d\n", strerror(error), pidfd);
    siginfo_t info;
    return error || waitid(P_PIDFD, pidfd, &info, WEXITED) != 0;
}
