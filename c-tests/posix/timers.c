/* alarm, interval timers and POSIX timers, in units of argv[1] milliseconds. */
#include "../test.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

static long unit;
static _Atomic int ticks;
static sem_t fired;
static sigjmp_buf escape;
static sigset_t none, blocked;

static struct timespec units(long count) {
    return (struct timespec){count * unit / 1000, count * unit % 1000 * 1000000};
}

static void tick(int number) { ticks += number > 0; }
static void give_up(int number) { siglongjmp(escape, number); }
static void notify(union sigval value) { OK(sem_post(value.sival_ptr)); }

static void interval_timers(void) {
    RETURNS(0, alarm(1000));
    RETURNS(1000, alarm(0));
    struct timeval period = {unit / 1000, unit % 1000 * 1000};
    int64_t start = now_ns(CLOCK_MONOTONIC);
    signal(SIGALRM, tick);
    OK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
    while (ticks < 3) FAILS(EINTR, sigsuspend(&none));
    assert(now_ns(CLOCK_MONOTONIC) - start >= 3 * unit * 1000000);
    OK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));

    /* The classic timeout, which jumps out of a wait that nothing else would end. */
    int ends[2];
    OK(pipe(ends));
    signal(SIGALRM, SIG_IGN);
    signal(SIGALRM, give_up);
    if (!sigsetjmp(escape, 1)) {
        OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = period}, NULL));
        OK(sigprocmask(SIG_SETMASK, &none, NULL));
        RETURNS(-2, read(ends[0], &start, 1));
    }
    RETURNS(1, write(ends[1], "x", 1));
    RETURNS(1, read(ends[0], &start, 1));

    ticks = 0;
    signal(SIGPROF, tick);
    OK(setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 1000}}, NULL));
    while (!ticks) now_ns(CLOCK_PROCESS_CPUTIME_ID);
}

static void *own_timer(void *arg) {
    timer_t timer;
    siginfo_t info;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN, .sigev_value.sival_ptr = arg};
    event._sigev_un._tid = gettid();
    OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    OK(timer_settime(timer, 0, &(struct itimerspec){units(1), units(1)}, NULL));
    struct timespec nap = units(5);
    OK(nanosleep(&nap, NULL));
    RETURNS(SIGRTMIN, sigwaitinfo(&blocked, &info));
    assert(info.si_code == SI_TIMER && info.si_value.sival_ptr == arg && timer_getoverrun(timer) >= 3);
    OK(timer_delete(timer));
    return NULL;
}

static void timer_with_threads(void) {
    timer_t timer;
    struct itimerspec left;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notify, .sigev_value.sival_ptr = &fired};
    OK(sem_init(&fired, 0, 0));
    OK(timer_create(CLOCK_REALTIME, &event, &timer));
    for (int round = 0; round < 2; round++) {
        OK(timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){.it_value = *in_ms(CLOCK_REALTIME, unit)}, NULL));
        OK(sem_wait(&fired));
    }
    OK(timer_gettime(timer, &left));
    assert(!left.it_value.tv_sec && !left.it_value.tv_nsec);
}

int main(int argc, char **argv) {
    assert(argc == 2);
    unit = atol(argv[1]);
    sigaddset(&blocked, SIGALRM);
    sigaddset(&blocked, SIGRTMIN);
    OK(sigprocmask(SIG_BLOCK, &blocked, NULL));
    interval_timers();
    for_each_letter("ab", own_timer);
    timer_with_threads();
}
