/* Main waits for what only a handler provides. A child "ends" or "sends" the signal, or "fails" to send it. */
#include "../io/io.h"

static int ends[2];
static sem_t posted;

static void tell(int number) { number == SIGCHLD ? put(ends[1], 'x') : OK(sem_post(&posted)); }

int main(int argc, char **argv) {
    assert(argc == 2);
    bool just_ends = !strcmp(argv[1], "ends");
    pid_t parent = getpid(), child;
    OK(pipe2(ends, O_CLOEXEC));
    OK(sem_init(&posted, 0, 0));
    signal(just_ends ? SIGCHLD : SIGUSR1, tell);
    if (just_ends) {
        if (!(child = vfork())) _exit(execlp("sleep", "sleep", "0.05", NULL));
        take(ends[0]);
    } else {
        if (!(child = fork())) _exit(usleep(50000) || kill(parent, strcmp(argv[1], "sends") ? 0 : SIGUSR1));
        while (sem_wait(&posted)) continue;
    }
    RETURNS(0, exit_status_of(child));
}
