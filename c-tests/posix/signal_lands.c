/* Prints which thread runs the handler of a signal to the process, and how far that thread had come. */
#include "../test.h"

#include <signal.h>

static __thread char name = 'm', progress = '0';
static sem_t named, handled;

static void report(int number) {
    printf("%c%c", name, progress);
    OK(sem_post(&handled) * number);
}

static void *work(void *arg) {
    name = 'w';
    OK(sem_post(&named));
    sched_yield();
    progress = '1';
    while (sem_wait(&handled)) continue;
    return arg;
}

int main(void) {
    OK(sem_init(&named, 0, 0));
    OK(sem_init(&handled, 0, 0));
    signal(SIGUSR1, report);
    pthread_t worker = spawn(work, NULL);
    OK(sem_wait(&named));
    OK(kill(getpid(), SIGUSR1));
    join(worker);
}
