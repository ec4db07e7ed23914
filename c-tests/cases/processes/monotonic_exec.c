// Rule: clock_gettime(2): CLOCK_MONOTONIC never goes back, and is the same for all processes.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
int main(int argc, char **argv) {
    if (argc == 1) sleep(1);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double seconds = now.tv_sec + now.tv_nsec / 1e9;
    char text[32];
    snprintf(text, sizeof text, "%f", seconds);
    if (argc == 1) return execl("/proc/self/exe", argv[0], text, (char *)NULL);
    printf("before exec %s, after %s\n", argv[1], text);
    return seconds < atof(argv[1]);
}
