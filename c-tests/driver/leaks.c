/* Some schedules change one kind of state, and every schedule checks that it starts without that change. */
#define _GNU_SOURCE
#include "race.h"
#include <assert.h>
#include <fcntl.h>
#include <fenv.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAGE = 4096, PAGES = 512, LARGE = 8 << 20 };

static volatile char zeroed[PAGES][PAGE], initialised[PAGES / 8][PAGE] = {{1}};
static __thread volatile int local;
static char *const fixed = (char *)0x100000000000;

static void on_signal(int number) { (void)number; }

/* Marks deep in the stack, beyond any frame, and tells whether the mark was there. */
static __attribute__((noinline)) int swap_stack_mark(long mark) {
    volatile long deep[40000], *volatile bottom = deep;
    int was_there = *bottom == 0x5eed5eed;
    *bottom = mark;
    return was_there;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    /* What comes before the first thread is what a worker keeps. */
    volatile char *early = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    volatile char *shared = MODE("shared") ? mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) : early;
    early[0] = 7;
    /* Eight races pick a page, so that some pages are written once in thousands of schedules. */
    int pick = 0;
    for (int round = 0; round < (MODE("pages") ? 8 : 1); round++) pick = pick * 2 + race();

    if (MODE("pages")) {
        assert(!zeroed[pick * 2][9]++ && !initialised[pick / 4][9]++ && !local++);
        assert(!swap_stack_mark(pick % 2 ? 0x5eed5eed : 0));
    } else if (MODE("heap")) {
        struct mallinfo2 before = mallinfo2();
        assert(before.uordblks < LARGE / 8 && before.hblkhd == 0);
        for (int block = 0; pick && block < 40; block++) {
            volatile char *small = calloc(1, LARGE / 128);
            assert(!small[PAGE]++);
        }
        volatile char *large = pick ? calloc(1, LARGE) : early + PAGE;
        assert(!large[1]++);
    } else if (MODE("mappings")) {
        assert(early[0] == 7 && !early[PAGE]++);
        volatile char *late = mmap(fixed, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        assert(late == fixed && !late[0]++);
        if (pick) munmap((char *)early, PAGE), mprotect((char *)early + PAGE, PAGE, PROT_NONE);
    } else if (MODE("shared")) {
        assert(!shared[1]);
        shared[1] = (char)pick;
    } else if (MODE("descriptors")) {
        assert(fcntl(77, F_GETFD) == -1 && fcntl(0, F_GETFD) == 0 && !(fcntl(1, F_GETFL) & O_NONBLOCK));
        if (pick) dup2(open("/dev/null", O_RDONLY), 77), close(0), fcntl(1, F_SETFL, O_NONBLOCK);
    } else if (MODE("input")) {
        assert(getchar() == 'x');
    } else if (MODE("handlers")) {
        struct sigaction action;
        sigset_t blocked;
        sigaction(SIGUSR1, NULL, &action);
        sigprocmask(SIG_BLOCK, NULL, &blocked);
        assert(action.sa_handler == SIG_DFL && !sigismember(&blocked, SIGUSR2));
        sigaddset(&blocked, SIGUSR2);
        if (pick) signal(SIGUSR1, on_signal), sigprocmask(SIG_BLOCK, &blocked, NULL), raise(SIGUSR2);
    } else if (MODE("directory")) {
        char path[4096];
        assert(getcwd(path, sizeof path) && strcmp(path, "/") != 0);
        assert(!pick || chdir("/") == 0);
    } else if (MODE("process")) {
        struct rlimit files;
        getrlimit(RLIMIT_NOFILE, &files);
        assert(files.rlim_cur != 99 && !getenv("LEAKED") && fegetround() == FE_TONEAREST);
        files.rlim_cur = 99;
        if (pick) assert(umask(0765) != 0765), setrlimit(RLIMIT_NOFILE, &files), setenv("LEAKED", "", 1);
        else fesetround(FE_UPWARD);
    } else {
        abort();
    }
    printf("%d", pick != 0);
}
