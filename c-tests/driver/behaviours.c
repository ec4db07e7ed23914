/* Does what its first argument says, most of it only in the schedules that lose an update. */
#define _GNU_SOURCE
#include "race.h"
#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <unthread.h>

/* A computation, since a spin would be reported as such. */
static void hang(void) {
    for (volatile unsigned long count = 1; count; count++) {}
}

static void shrug(int number) { (void)number; }

/* 63 processes that never end. Some leave their group, and all shrug off a polite signal. */
static void breed(void) {
    signal(SIGTERM, shrug);
    for (int generation = 0; generation < 6; generation++)
        if (fork() == 0 && generation % 2) setsid();
    for (;;) pause();
}

/* Forks on and on under ever new numbers, with at most two processes alive. */
static void flee(void) {
    if (fork() != 0) hang();
    for (int generation = 0; generation < 50000 && fork() == 0; generation++) setsid();
    _exit(0);
}

/* How many runs came before this one. */
static int earlier_runs(const char *path) {
    struct stat file;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    assert(descriptor >= 0 && fstat(descriptor, &file) == 0 && write(descriptor, "x", 1) == 1);
    close(descriptor);
    return (int)file.st_size;
}

int main(int argc, char **argv) {
    assert(argc >= 2);
    if (MODE("alone")) return 0;
    if (MODE("status")) return atoi(argv[2]);
    if (MODE("close-first")) closefrom(0);
    int lost = race();

    if (MODE("pass")) return 0;
    if (MODE("count")) return earlier_runs(argv[2]) < 0;
    if (MODE("print")) return printf("%d", counter) < 0;
    if (MODE("bytes")) return putchar(lost ? 0xfe : 0xff) < 0;
    if (MODE("discard")) return unthread_assume(lost), 0;
    if (MODE("nap")) return sleep(5);
    if (MODE("only-once")) return earlier_runs(argv[2]) == 3;
    if (MODE("erratic")) {
        if (earlier_runs(argv[2]) % 2) return 0;
        pthread_mutex_lock(&lock);
        return 5;
    }
    if (MODE("context")) {
        /* Fails only with the right input, argument and processor count. */
        char line[32] = "";
        if (!fgets(line, sizeof line, stdin)) strcpy(line, "nothing");
        return lost && strcmp(line, argv[2]) == 0 && sysconf(_SC_NPROCESSORS_ONLN) == 3 ? 9 : 0;
    }
    if (MODE("close-first") || MODE("close")) return closefrom(0), lost;
    if (MODE("daemon")) {
        if (fork() == 0 && setsid() > 0) closefrom(0), hang();
        return 0;
    }
    if (MODE("breed")) breed();
    if (MODE("flee")) flee();
    if (MODE("flood"))
        for (char page[1 << 16] = {0};;) fwrite(page, 1, sizeof page, stdout), fwrite(page, 1, sizeof page, stderr);

    if (!lost) return 0;
    if (MODE("hang")) hang();
    if (MODE("markup")) fputs("<a href=\"x\">&\x1b[31m]]>\n", stderr);
    if (MODE("deadlock") || (MODE("several") && race())) pthread_mutex_lock(&lock), pthread_mutex_lock(&lock);
    if (MODE("several") && race()) return 3;
    counter = 1;
    if (MODE("overrun")) {
        char *volatile block = malloc(24), *volatile next = malloc(24);
        for (int at = atoi(argv[2]); at--;) ((volatile char *)block)[at] = (char)0xa5;
        free(next);
        free(block);
    }
    if (MODE("overflow")) {
        volatile int large = 0x7fffffff;
        return large + argc == 0;
    }
    assert(counter == 2);
}
