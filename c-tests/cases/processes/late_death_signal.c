/* A process gets no signal for a parent that died before it asked for one. FIXED looks at its parent afterwards. */
#include <assert.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void serve(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#ifdef FIXED
    if (getppid() != parent) _exit(0);
#endif
    (void)parent;
    sleep(100);
}

int main(void) {
    int ends[2];
    assert(pipe(ends) == 0);
    if (fork() == 0) {
        pid_t parent = getpid();
        if (fork() == 0) serve(parent);
        _exit(0);
    }
    close(ends[1]);
    wait(NULL);
    struct pollfd all_ended = {.fd = ends[0], .events = POLLIN};
    assert(poll(&all_ended, 1, 5000) == 1);
    return 0;
}
