// A child of `clone` can make system calls on a stack of one page.
#define _GNU_SOURCE
#include <assert.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096 };

static int enter(void *folder) { return chdir(folder) != 0; }

int main(void) {
    // The loader needs much stack to bind a function at its first call.
    assert(enter(".") == 0);
    char *guard = mmap(NULL, 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(mprotect(guard + PAGE, PAGE, PROT_READ | PROT_WRITE) == 0);
    for (int shares_memory = 0; shares_memory < 2; shares_memory++) {
        int status, flags = SIGCHLD | (shares_memory ? CLONE_VM | CLONE_VFORK : 0);
        pid_t child = clone(enter, guard + 2 * PAGE, flags, "/");
        assert(waitpid(child, &status, 0) == child && status == 0);
    }
}
