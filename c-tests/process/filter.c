/* One thread feeds a child, one drains it and one waits for it: none may hold up the others. */
#include "../io/io.h"

enum { SIZE = 1 << 20 };
static int input[2], output[2];
static pid_t child;

static void *play(void *role) {
    static char sent[SIZE], received[SIZE];
    long total = 0;
    siginfo_t info;
    switch (*(char *)role) {
    case 'f':
        RETURNS(SIZE, write(input[1], sent, SIZE));
        OK(close(input[1]));
        break;
    case 'd':
        for (ssize_t got; (got = read(output[0], received, SIZE)) > 0;) total += got;
        RETURNS(SIZE, total);
        break;
    default:
        OK(waitid(P_ALL, 0, &info, WEXITED));
        assert(info.si_pid == child && info.si_status == 0);
    }
    return NULL;
}

int main(void) {
    OK(pipe2(input, O_CLOEXEC));
    OK(pipe2(output, O_CLOEXEC));
    if (!(child = fork())) {
        dup2(input[0], 0);
        dup2(output[1], 1);
        _exit(execlp("cat", "cat", NULL));
    }
    OK(close(input[0]));
    OK(close(output[1]));
    for_each_letter("wfd", play);
}
