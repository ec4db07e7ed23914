// pipe(7): a blocking write returns only when all bytes are written, unless a handler interrupts it. The program has none.
// Its standard output is a pipe that is read late, and a child's SIGCHLD, which is ignored, comes meanwhile.
#include "check.h"

static char bytes[1 << 20];

int main(void) {
    sigset_t all, old;
    sigfillset(&all), sigprocmask(SIG_BLOCK, &all, &old), sigprocmask(SIG_SETMASK, &old, NULL);
    if (fork() == 0) _exit(read(STDIN_FILENO, bytes, 1));
    return write(STDOUT_FILENO, bytes, sizeof bytes) != sizeof bytes;
}
