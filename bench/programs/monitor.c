/* Four threads for ever read a shared number and write it back with their own increment, modulo MODULUS. A mutex
 * guards each access, and a condition variable lets at most three be between the two. monitor.pml is the same model. */
#include <pthread.h>
#include <unthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_room = PTHREAD_COND_INITIALIZER;
static struct {
    int number, busy;
} shared;

static void *update(void *arg) {
    int seen = 0;
    unthread_observe("seen", &seen, sizeof seen);
    for (;;) {
        pthread_mutex_lock(&mutex);
        while (shared.busy == 3) pthread_cond_wait(&has_room, &mutex);
        shared.busy++;
        seen = shared.number;
        pthread_mutex_unlock(&mutex);

        pthread_mutex_lock(&mutex);
        shared.number = (seen + (int)(intptr_t)arg) % MODULUS;
        seen = 0;
        shared.busy--;
        pthread_cond_signal(&has_room);
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

static bool in_range(void *arg) { return *(int *)arg < MODULUS; }

int main(void) {
    unthread_observe("shared", &shared, sizeof shared);
    unthread_always("in range", in_range, &shared.number);
    pthread_t thread;
    for (intptr_t increment = 1; increment < 4; increment++) pthread_create(&thread, NULL, update, (void *)increment);
    update((void *)4);
}
