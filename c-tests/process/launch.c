/* Starts itself in the way argv[1]; the new program says whether it is under control, and checks what it inherits. */
#include "../io/io.h"

#include <spawn.h>
#include <sys/stat.h>

static char *self;

static void *idle(void *arg) { return arg; }

static int be_child(void) {
    /* These need the seed. */
    for_each_letter("ab", idle);
    sigset_t mask;
    struct sigaction action;
    OK(pthread_sigmask(SIG_BLOCK, NULL, &mask));
    OK(sigaction(SIGUSR2, NULL, &action));
    assert(action.sa_handler == SIG_IGN);
    assert(getenv("THROUGH_SHELL") || (sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGTERM)));
    /* Only the virtual clock shows the first day of 2025. */
    printf(time(NULL) / 86400 == 20089 ? "controlled" : "free");
    return 7;
}

static void *launch(void *way) {
    char *arguments[] = {self, "child", NULL}, *empty[] = {NULL}, line[4200];
    snprintf(line, sizeof line, "THROUGH_SHELL=1 '%s' child", self);
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    OK(pthread_sigmask(SIG_BLOCK, &mask, NULL));
    signal(SIGUSR2, SIG_IGN);
    pid_t child = 0;
    if (!strcmp(way, "system")) {
        RETURNS(7 << 8, system(line));
        assert(system(NULL));
    } else if (!strcmp(way, "popen")) {
        FILE *output = popen(line, "r");
        fputs(fgets(line, sizeof line, output), stdout);
        RETURNS(7 << 8, pclose(output));
    } else if (!strcmp(way, "posix_spawn")) {
        RETURNS(ENOENT, posix_spawnp(&child, "no such program", NULL, NULL, arguments, environ));
        OK(posix_spawn(&child, self, NULL, NULL, arguments, empty));
    } else if (!strcmp(way, "vfork")) {
        if (!(child = vfork())) _exit(execve(self, arguments, empty));
    } else if (!(child = fork())) {
        FAILS(ENOENT, execl("/no/such/program", "program", NULL));
        OK(clearenv());
        closefrom(3);
        if (!strcmp(way, "execl")) execl(self, self, "child", NULL);
        if (!strcmp(way, "execle")) execle(self, self, "child", NULL, empty);
        if (!strcmp(way, "execvp")) execvp(self, arguments);
        if (!strcmp(way, "fexecve")) fexecve(open(self, O_RDONLY), arguments, empty);
        abort();
    }
    if (child) RETURNS(7, exit_status_of(child));
    FAILS(ECHILD, wait(NULL));
    return NULL;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    self = argv[0];
    if (!strcmp(argv[1], "child")) return be_child();
    join(spawn(launch, argv[1]));
}
