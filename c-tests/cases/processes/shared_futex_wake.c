// Rule: futex(2): FUTEX_WAKE from another process wakes a waiter, whether or not the word has changed.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
int main(void) {
    int *word = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (fork() == 0) {
        while (syscall(SYS_futex, word, FUTEX_WAKE, 1) != 1) usleep(1000);
        _exit(0);
    }
    long result = syscall(SYS_futex, word, FUTEX_WAIT, 0, &(struct timespec){2, 0});
    printf("FUTEX_WAIT: %s\n", result ? strerror(errno) : "woken");
    return result != 0;
}
