/* Four threads for ever read a shared number and write it back with their own
 * increment, modulo MODULUS. registers.pml is the same model. */
#include <pthread.h>
#include <unthread.h>

static int shared;

static void *update(void *arg) {
    int seen = 0;
    unthread_observe("seen", &seen, sizeof seen);
    for (;;) {
        unthread_step("read");
        seen = shared;
        unthread_step("write");
        shared = (seen + (int)(intptr_t)arg) % MODULUS;
        seen = 0;
    }
    return NULL;
}

static bool in_range(void *arg) { return *(int *)arg < MODULUS; }

int main(void) {
    unthread_observe("shared", &shared, sizeof shared);
    unthread_always("in range", in_range, &shared);
    pthread_t thread;
    for (intptr_t increment = 1; increment < 4; increment++) pthread_create(&thread, NULL, update, (void *)increment);
    update((void *)4);
}
