// Rule: POSIX fork: the child's processor clocks start at zero.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <sys/wait.h>
int main(void) {
    int status;
    while (clock() < CLOCKS_PER_SEC / 5) {}
    if (fork() == 0) {
        long used = clock();
        printf("the child starts with %ld us of processor time\n", used);
        exit(used >= CLOCKS_PER_SEC / 10);
    }
    wait(&status);
    return status != 0;
}
