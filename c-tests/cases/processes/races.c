// Bugs that need a certain order of processes. The argument names one.
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef FIXED
enum { IS_FIXED = 1 };
#else
enum { IS_FIXED = 0 };
#endif

static void reap(void) {
    int status;
    while (wait(&status) > 0) assert(status == 0);
}

// An update of shared memory is lost.
static void counter(void) {
    volatile int *count = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int is_child = fork() == 0;
    if (IS_FIXED) atomic_fetch_add((atomic_int *)count, 1);
    else ++*count;
    if (is_child) _exit(0);
    reap();
    assert(*count == 2);
}

// A short sleep stands in for a wait.
static void short_sleep(void) {
    if (fork() == 0) _exit(creat("ready", 0600) < 0);
    usleep(IS_FIXED ? 50000 : 5000);
    assert(access("ready", F_OK) == 0);
    reap();
}

static void leave(int number) { _exit(number != SIGUSR1); }

// The child installs its handler after the parent may have sent the signal.
static void late_handler(void) {
    if (IS_FIXED) signal(SIGUSR1, leave);
    pid_t child = fork();
    if (child == 0) signal(SIGUSR1, leave), pause();
    kill(child, SIGUSR1);
    reap();
}

// Two commands check for a file, and then make it.
static void check_then_create(void) {
    const char *line = IS_FIXED ? "for i in 1 2; do (mkdir lock 2>/dev/null && echo >>won) & done; wait; [ $(wc -l <won) = 1 ]"
                                : "for i in 1 2; do ([ -e lock ] || { : >lock; echo >>won; }) & done; wait; [ $(wc -l <won) = 1 ]";
    assert(system(line) == 0);
}

int main(int argc, char **argv) {
    const char *mode = argv[argc - 1];
    if (!strcmp(mode, "counter")) counter();
    else if (!strcmp(mode, "sleep")) short_sleep();
    else if (!strcmp(mode, "handler")) late_handler();
    else check_then_create();
}
