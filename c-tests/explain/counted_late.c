/* A pool that publishes a job and counts it afterwards. A worker can finish the job first, so that the count
 * reaches zero, and main goes on, while the job's parent is still running. */
#include <assert.h>
#include <pthread.h>
#include <semaphore.h>

static pthread_mutex_t count_lock = PTHREAD_MUTEX_INITIALIZER, log_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t idle = PTHREAD_COND_INITIALIZER;
static sem_t jobs;
static int pending = 1, parent_finished;

static void uncount(void) {
    pthread_mutex_lock(&count_lock); /* the worker's taking */
    if (--pending == 0) pthread_cond_broadcast(&idle);
    pthread_mutex_unlock(&count_lock);
}

static void *parent_job(void *arg) {
    sem_post(&jobs);
    pthread_mutex_lock(&count_lock); /* the publisher's taking */
    pending++;
    pthread_mutex_unlock(&count_lock);
    parent_finished = 1;
    uncount();
    return arg;
}

static void *worker(void *arg) {
    sem_wait(&jobs);
    uncount();
    return arg;
}

int main(void) {
    pthread_t threads[2];
    sem_init(&jobs, 0, 0);
    pthread_create(&threads[0], NULL, parent_job, NULL);
    pthread_create(&threads[1], NULL, worker, NULL);
    pthread_mutex_lock(&count_lock);
    while (pending > 0) pthread_cond_wait(&idle, &count_lock);
    pthread_mutex_unlock(&count_lock);
    pthread_mutex_lock(&log_lock);
    pthread_mutex_unlock(&log_lock);
    assert(parent_finished);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}
