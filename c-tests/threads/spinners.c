/* Several threads spin while main sleeps for an hour. Threads that only wait for each other must not stop the clock. */
#include "../test.h"

#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int stop;

static void *spin(void *arg) {
    while (!stop) sched_yield();
    return arg;
}

int main(void) {
    pthread_t spinners[] = {spawn(spin, NULL), spawn(spin, NULL), spawn(spin, NULL)};
    sleep(3600);
    stop = 1;
    for (int index = 0; index < 3; index++) join(spinners[index]);
}
