/* Threads take turns through a named semaphore, and one that waits for it can be cancelled. */
#include "../test.h"

#include <fcntl.h>

static char name[32];
static sem_t *turn;

static void *speak(void *letter) {
    sem_t *own = sem_open(name, 0);
    assert(own == turn);
    OK(sem_wait(own));
    putchar(*(char *)letter);
    sched_yield();
    putchar(*(char *)letter);
    OK(sem_post(own));
    OK(sem_close(own));
    return NULL;
}

static void *wait_in_vain(void *arg) {
    sem_wait(turn);
    return arg;
}

int main(void) {
    snprintf(name, sizeof name, "/turn-%d", getpid());
    turn = sem_open(name, O_CREAT | O_EXCL, 0600, 1);
    assert(turn != SEM_FAILED);
    for_each_letter("ab", speak);
    OK(sem_unlink(name));
    OK(sem_trywait(turn));
    FAILS(EAGAIN, sem_trywait(turn));
    pthread_t waiter = spawn(wait_in_vain, NULL);
    OK(pthread_cancel(waiter));
    assert(join(waiter) == PTHREAD_CANCELED);
    OK(sem_close(turn));
}
