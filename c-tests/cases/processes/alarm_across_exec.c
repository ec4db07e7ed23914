// Rule: POSIX exec, alarm(2), setitimer(2): the time left on an alarm is kept across exec.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    if (argc == 1) {
        alarm(100);
        execl("/proc/self/exe", argv[0], "again", (char *)NULL);
        return 2;
    }
    unsigned left = alarm(0);
    printf("seconds left after exec: %u\n", left);
    return left == 0;
}
