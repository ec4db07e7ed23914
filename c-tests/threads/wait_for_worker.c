/* Waits so many milliseconds for a thread that has almost nothing to do. */
#include "../test.h"

static sem_t done;

static void *work(void *arg) {
    OK(sem_post(&done));
    return arg;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    OK(sem_init(&done, 0, 0));
    pthread_t worker = spawn(work, NULL);
    bool in_time = sem_timedwait(&done, in_ms(CLOCK_REALTIME, atoi(argv[1]))) == 0;
    join(worker);
    printf(in_time ? "in time" : "late");
}
