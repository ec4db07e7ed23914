// Rule: vfork(2), Linux description: the child shares all memory with the parent. POSIX leaves this undefined.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/wait.h>
static volatile int exec_error;
int main(void) {
    if (vfork() == 0) {
        execl("/no/such/program", "x", (char *)NULL);
        exec_error = errno;
        _exit(127);
    }
    wait(NULL);
    printf("the parent sees: %s\n", strerror(exec_error));
    return exec_error != ENOENT;
}
