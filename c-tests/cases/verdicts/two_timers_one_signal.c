// timer_create(2), timer_getoverrun(2): Linux queues one signal for each timer, also when two timers use one
// standard signal.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
static volatile sig_atomic_t seen;
static void note(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    seen |= info->si_value.sival_int;
}
int main(void) {
    struct sigaction action = {.sa_sigaction = note, .sa_flags = SA_SIGINFO};
    sigaction(SIGALRM, &action, NULL);
    struct itimerspec when = {0};
    clock_gettime(CLOCK_MONOTONIC, &when.it_value);
    when.it_value.tv_sec++;
    for (int bit = 1; bit <= 2; bit++) {
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM, .sigev_value.sival_int = bit};
        timer_t timer;
        timer_create(CLOCK_MONOTONIC, &event, &timer);
        timer_settime(timer, TIMER_ABSTIME, &when, NULL);
    }
    struct timespec left = {1, 300000000};
    while (nanosleep(&left, &left)) {}
    printf("timers heard: %d (3 is both)\n", seen);
    return seen != 3;
}
