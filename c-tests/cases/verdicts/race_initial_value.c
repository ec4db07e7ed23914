// C11 5.1.2.4: an acquire load of an initial value synchronises with nothing.
#include <pthread.h>
#include <unistd.h>
#include <stdatomic.h>
static atomic_int running = 1;
static int setting;
static void *worker(void *arg) {
    sleep(1);
    return atomic_load_explicit(&running, memory_order_acquire) ? (void *)(long)setting : arg;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    setting = 5;
    pthread_join(thread, NULL);
    return 0;
}
