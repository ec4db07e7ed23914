// Computes for ever, until a child's signal ends it.
#include <signal.h>
#include <unistd.h>

static void leave(int number) { _exit(number == SIGTERM ? 0 : 1); }

int main(void) {
    signal(SIGTERM, leave);
    if (fork() == 0) {
        for (volatile long i = 0; i < 50000000; i++) {
        }
        _exit(kill(getppid(), SIGTERM));
    }
    for (volatile unsigned long i = 1; i != 0; i++) {
    }
    return 2;
}
