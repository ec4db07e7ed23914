/* Disabled, deferred and asynchronous cancellation, and what runs on the way out. */
#include "../test.h"

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static pthread_key_t key;
static sem_t ready, go;
static char order[8];
static bool has_token;

static void note(void *letter) {
    usleep(1);
    strcat(order, letter);
}

static void unlock(void *arg) { OK(pthread_mutex_unlock(arg)); }

static void *put_off(void *arg) {
    int old;
    OK(pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &old));
    RETURNS(PTHREAD_CANCEL_ENABLE, old);
    OK(pthread_setspecific(key, "k"));
    pthread_cleanup_push(note, "o");
    pthread_cleanup_push(note, "i");
    OK(sem_post(&ready));
    OK(sem_wait(&go));
    OK(pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL));
    /* Neither is a cancellation point. */
    OK(pthread_mutex_lock(&mutex));
    OK(pthread_mutex_unlock(&mutex));
    strcat(order, "a");
    pthread_testcancel();
    pthread_cleanup_pop(0);
    pthread_cleanup_pop(0);
    return arg;
}

static void *anywhere(void *way) {
    OK(pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL));
    pthread_cleanup_push(note, way);
    if (*(char *)way == 'l') pthread_mutex_lock(&mutex);
    for (;;) sched_yield();
    pthread_cleanup_pop(0);
    return NULL;
}

static void *shielded(void *arg) {
    OK(pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL));
    pthread_cleanup_push_defer_np(note, "x");
    OK(pthread_cancel(pthread_self()));
    strcpy(order, "s");
    pthread_cleanup_pop_restore_np(0);
    return arg;
}

static void *take_token(void *arg) {
    OK(pthread_mutex_lock(&mutex));
    pthread_cleanup_push(unlock, &mutex);
    while (!has_token) OK(pthread_cond_wait(&cond, &mutex));
    has_token = false;
    pthread_cleanup_pop(1);
    return arg;
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

static void initialise(void) {
    strcat(order, "1");
    pthread_testcancel();
}

static void *cancelled_in_once(void *arg) {
    OK(pthread_cancel(pthread_self()));
    OK(pthread_once(&once, initialise));
    return arg;
}

static void cancel_and_join(pthread_t thread) {
    OK(pthread_cancel(thread));
    assert(join(thread) == PTHREAD_CANCELED);
}

int main(void) {
    OK(pthread_key_create(&key, note));
    OK(sem_init(&ready, 0, 0));
    OK(sem_init(&go, 0, 0));
    pthread_t thread = spawn(put_off, NULL);
    OK(sem_wait(&ready));
    OK(pthread_cancel(thread));
    OK(sem_post(&go));
    assert(join(thread) == PTHREAD_CANCELED && !strcmp(order, "aiok"));

    OK(pthread_mutex_lock(&mutex));
    cancel_and_join(spawn(anywhere, "l"));
    cancel_and_join(spawn(anywhere, "y"));
    OK(pthread_mutex_unlock(&mutex));

    assert(join(spawn(shielded, NULL)) == PTHREAD_CANCELED && *order == 's');

    /* A waiter that is cancelled does not swallow a signal. */
    pthread_t first = spawn(take_token, NULL), second = spawn(take_token, NULL);
    OK(pthread_mutex_lock(&mutex));
    has_token = true;
    OK(pthread_cond_signal(&cond));
    OK(pthread_mutex_unlock(&mutex));
    OK(pthread_cancel(first));
    if (join(first) == PTHREAD_CANCELED) assert(!join(second));
    else cancel_and_join(second);

    /* A routine that is cancelled has not run. */
    *order = 0;
    assert(join(spawn(cancelled_in_once, NULL)) == PTHREAD_CANCELED);
    OK(pthread_once(&once, initialise));
    assert(!strcmp(order, "11"));
}
