// Rule: fcntl(2): F_SETLKW fails with EDEADLK when two processes would wait for each other.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <sys/wait.h>
static int take(int fd, int byte) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_SETLKW, &lock) ? errno : 0;
}
int main(void) {
    int fd = fileno(tmpfile()), ready[2], status;
    char byte;
    if (pipe(ready) || take(fd, 0)) return 2;
    if (fork() == 0) {
        take(fd, 1);
        write(ready[1], "", 1);
        _exit(take(fd, 0) == EDEADLK);
    }
    read(ready[0], &byte, 1);
    int refused = take(fd, 1) == EDEADLK;
    close(fd);
    wait(&status);
    return refused + WEXITSTATUS(status) != 1;
}
