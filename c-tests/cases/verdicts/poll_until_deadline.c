/* The "eventually" helper of most test suites: poll every 10 ms, give up after 10 s. The worker needs some
 * microseconds, and many short sleeps must not add up to a long delay. */
#include <assert.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int progress;

static void *worker(void *unused) {
    for (int i = 0; i < 100; i++) {
        pthread_mutex_lock(&lock);
        progress++;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static int finished(void) {
    pthread_mutex_lock(&lock);
    int answer = progress == 100;
    pthread_mutex_unlock(&lock);
    return answer;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    time_t start = time(NULL);
    while (!finished()) {
        assert(time(NULL) - start < 10);
        usleep(10000);
    }
    pthread_join(thread, NULL);
}
