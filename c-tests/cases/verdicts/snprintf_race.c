// Two threads format into one static buffer with no lock.
#include <pthread.h>
#include <stdio.h>
char name[32];
static void *worker(void *arg) {
    snprintf(name, sizeof name, "worker %ld", (long)arg);
    puts(name);
    return 0;
}
int main(void) {
    pthread_t a, b;
    pthread_create(&a, 0, worker, (void *)1);
    pthread_create(&b, 0, worker, (void *)2);
    pthread_join(a, 0);
    pthread_join(b, 0);
}
