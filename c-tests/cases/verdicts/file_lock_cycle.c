// Two threads lock two files, or with the argument `ofd` two bytes of one, in opposite orders. That can deadlock.
#include "check.h"
#include <sys/file.h>

static int ofd;

static int lock(long which) {
    int fd = open(ofd || which ? "one.lock" : "two.lock", O_RDWR | O_CREAT, 0666);
    struct flock range = {.l_type = F_WRLCK, .l_start = which, .l_len = 1};
    assert((ofd ? fcntl(fd, F_OFD_SETLKW, &range) : flock(fd, LOCK_EX)) == 0);
    return fd;
}

static void *worker(void *arg) {
    int outer = lock((long)arg), inner = lock(!arg);
    close(inner), close(outer);
    return arg;
}

int main(int argc, char **argv) {
    ofd = argc > 1 && !strcmp(argv[1], "ofd");
    pthread_t first = start(worker, (void *)0), second = start(worker, (void *)1);
    pthread_join(first, NULL), pthread_join(second, NULL);
}
