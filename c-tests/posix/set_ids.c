/* glibc changes a process's ids by signalling each of its threads and waiting for them. */
#include "../test.h"

#include <grp.h>

static void *change(void *arg) {
    OK(setgid(getgid()));
    OK(setegid(getegid()));
    sched_yield();
    OK(setresuid(-1, -1, -1));
    OK(setuid(getuid()));
    if (setgroups(0, NULL)) RETURNS(EPERM, errno);
    return arg;
}

int main(void) {
    pthread_t other = spawn(change, NULL);
    for_each_letter("ab", change);
    change(NULL);
    join(other);
}
