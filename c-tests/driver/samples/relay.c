/* Prints a letter for each thing that happens, so that its output shows the schedule: switches, wake-ups,
 * timeouts and choices. The files beside it were made from it; do not change it. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <unthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
static sem_t taken;
static int batons;

static void *take(void *name) {
    for (int round = 0; round < 2; round++) {
        pthread_mutex_lock(&lock);
        for (; batons == 0; putchar('.')) pthread_cond_wait(&filled, &lock);
        batons--;
        putchar(*(char *)name);
        pthread_mutex_unlock(&lock);
        sem_post(&taken);
    }
    return NULL;
}

static void *doze(void *arg) {
    usleep(1000);
    putchar('z');
    return arg;
}

int main(void) {
    pthread_t threads[3];
    sem_init(&taken, 0, 0);
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, i < 2 ? take : doze, &"ab"[i]);
    for (int round = 0; round < 4; round++) {
        pthread_mutex_lock(&lock);
        batons++;
        putchar('0' + unthread_choose(3));
        pthread_cond_signal(&filled);
        pthread_mutex_unlock(&lock);
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    now.tv_sec += now.tv_nsec >= 990000000;
    now.tv_nsec = (now.tv_nsec + 10000000) % 1000000000;
    for (int round = 0; round < 4; round++) putchar(sem_timedwait(&taken, &now) == 0 ? '+' : '-');
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}
