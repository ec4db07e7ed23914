/* A robust mutex outlives its owner, however that ends, and in whichever way the next one waits. */
#include "../test.h"

static pthread_mutex_t mutex;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static sem_t taken;

static void *die_holding(void *way) {
    OK(pthread_mutex_lock(&mutex));
    OK(pthread_cond_signal(&cond));
    OK(sem_post(&taken));
    if (*(char *)way == 'e') pthread_exit(NULL);
    if (*(char *)way == 'c') pthread_cancel(pthread_self()), pthread_testcancel();
    return NULL;
}

static void *come_too_late(void *arg) {
    RETURNS(ENOTRECOVERABLE, pthread_mutex_lock(&mutex));
    return arg;
}

static void recover(const char *way) {
    int result;
    if (*way == 'w') OK(pthread_mutex_lock(&mutex));
    pthread_t owner = spawn(die_holding, way);
    if (*way == 'w') {
        while (!(result = pthread_cond_wait(&cond, &mutex))) continue;
        OK(sem_wait(&taken));
    } else {
        OK(sem_wait(&taken));
        if (*way == 'e') result = pthread_mutex_timedlock(&mutex, in_ms(CLOCK_REALTIME, LONG_MS));
        else if (*way == 'c') while ((result = pthread_mutex_trylock(&mutex)) == EBUSY) sched_yield();
        else result = pthread_mutex_lock(&mutex);
    }
    RETURNS(EOWNERDEAD, result);
    join(owner);
}

int main(void) {
    pthread_mutexattr_t attributes;
    OK(pthread_mutexattr_init(&attributes));
    OK(pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST));
    OK(pthread_mutex_init(&mutex, &attributes));
    OK(sem_init(&taken, 0, 0));
    RETURNS(EPERM, pthread_mutex_unlock(&mutex));
    for (const char *way = "recw"; *way; way++) {
        recover(way);
        OK(pthread_mutex_consistent(&mutex));
        RETURNS(EINVAL, pthread_mutex_consistent(&mutex));
        OK(pthread_mutex_unlock(&mutex));
    }
    recover("r");
    pthread_t late = spawn(come_too_late, NULL);
    OK(pthread_mutex_unlock(&mutex));
    join(late);
    OK(pthread_mutex_destroy(&mutex));
}
