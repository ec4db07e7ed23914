// Arming a timer comes before its notice.
#define _GNU_SOURCE
#include <signal.h>
#include <time.h>
#include <semaphore.h>
static int setting, copy;
static sem_t done;
static void expired(union sigval unused) {
    (void)unused;
    copy = setting;
    sem_post(&done);
}
int main(void) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = expired};
    timer_t timer;
    sem_init(&done, 0, 0);
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    setting = 5;
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000000}}, NULL);
    sem_wait(&done);
    return copy != 5;
}
