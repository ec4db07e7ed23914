/* Each process has its own clock, yet neither may run ahead of what the other is waiting to do. */
#include "../io/io.h"

static pid_t sleeper(int ms) {
    pid_t child = fork();
    if (!child) _exit(poll(NULL, 0, ms));
    return child;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    /* The parent has no plans, so the child's sleep costs nothing. */
    RETURNS(0, exit_status_of(sleeper(atoi(argv[1]))));

    pid_t child = sleeper(60000);
    usleep(20000);
    OK(kill(child, SIGTERM));
    RETURNS(128 + SIGTERM, exit_status_of(child));

    child = sleeper(20);
    for (int tries = 0; waitpid(child, NULL, WNOHANG) == 0; tries++) {
        assert(tries < 1000);
        usleep(10000);
    }

    int status;
    if (!(child = fork())) _exit(raise(SIGSTOP));
    RETURNS(child, waitpid(child, &status, WUNTRACED));
    assert(WIFSTOPPED(status));
    OK(kill(child, SIGCONT));
    RETURNS(0, exit_status_of(child));
}
