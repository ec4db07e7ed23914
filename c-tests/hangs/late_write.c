// The flag is raised before the value is written.
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

static atomic_int ready, value;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *produce(void *unused) {
    ready = 1;
    pthread_mutex_lock(&mutex);
    value = 42;
    pthread_mutex_unlock(&mutex);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, produce, NULL);
    while (!ready) {
    }
    assert(value == 42);
    return pthread_join(thread, NULL);
}
