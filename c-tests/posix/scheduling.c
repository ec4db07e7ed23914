/* Priorities, protocols, affinity and processor clocks are checked and kept, and need no privilege. */
#include "../test.h"

static sem_t go;

static void *inherit(void *arg) {
    struct sched_param parameters;
    int policy;
    OK(pthread_getschedparam(pthread_self(), &policy, &parameters));
    assert(policy == SCHED_RR && parameters.sched_priority == 7 && sched_getcpu() == 2);
    return arg;
}

static void *wait_to_go(void *arg) {
    OK(sem_wait(&go));
    return join(spawn(inherit, arg));
}

static void protocols(void) {
    pthread_mutexattr_t attributes;
    pthread_mutex_t mutex;
    int ceiling;
    OK(pthread_mutexattr_init(&attributes));
    OK(pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_PROTECT));
    OK(pthread_mutexattr_setprioceiling(&attributes, 20));
    OK(pthread_mutex_init(&mutex, &attributes));
    RETURNS(EINVAL, pthread_mutex_setprioceiling(&mutex, 100, &ceiling));
    OK(pthread_mutex_setprioceiling(&mutex, 30, &ceiling));
    RETURNS(20, ceiling);
    OK(pthread_mutex_getprioceiling(&mutex, &ceiling));
    RETURNS(30, ceiling);
}

int main(void) {
    protocols();
    OK(sem_init(&go, 0, 0));
    pthread_t thread = spawn(wait_to_go, NULL);
    RETURNS(EINVAL, pthread_setschedparam(thread, SCHED_FIFO, &(struct sched_param){0}));
    RETURNS(EINVAL, pthread_setschedparam(thread, 99, &(struct sched_param){1}));
    OK(pthread_setschedparam(thread, SCHED_RR, &(struct sched_param){5}));
    OK(pthread_setschedprio(thread, 7));
    cpu_set_t set = {0};
    RETURNS(EINVAL, pthread_setaffinity_np(thread, sizeof set, &set));
    CPU_SET(2, &set);
    OK(pthread_setaffinity_np(thread, sizeof set, &set));

    clockid_t clock;
    OK(pthread_getcpuclockid(thread, &clock));
    sleep(10);
    assert(now_ns(clock) < 1000000000 && now_ns(CLOCK_PROCESS_CPUTIME_ID) < 1000000000);
    RETURNS(EBUSY, pthread_tryjoin_np(thread, NULL));
    TIMES_OUT(ETIMEDOUT, CLOCK_REALTIME, pthread_timedjoin_np(thread, NULL, deadline));
    OK(sem_post(&go));
    OK(pthread_timedjoin_np(thread, NULL, in_ms(CLOCK_REALTIME, LONG_MS)));
}
