/* A signal wakes any waiter, whichever began to wait first; a broadcast wakes the rest.

BEGIN_TEST_SPEC
["abc", "acb", "bac", "bca", "cab", "cba"]
END_TEST_SPEC
*/
#include "test.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ticket_issued = PTHREAD_COND_INITIALIZER;
static pthread_cond_t queue_changed = PTHREAD_COND_INITIALIZER;
static int queued, tickets;

static void *take_ticket(void *letter) {
    OK(pthread_mutex_lock(&lock));
    queued++;
    OK(pthread_cond_signal(&queue_changed));
    while (tickets == 0) OK(pthread_cond_wait(&ticket_issued, &lock));
    tickets--;
    queued--;
    putchar(*(char *)letter);
    OK(pthread_cond_signal(&queue_changed));
    OK(pthread_mutex_unlock(&lock));
    return NULL;
}

static void await_queue_of(int length) {
    while (queued != length) OK(pthread_cond_wait(&queue_changed, &lock));
}

int main(void) {
    pthread_t threads[3];
    OK(pthread_mutex_lock(&lock));
    for (int i = 0; i < 3; i++) {
        threads[i] = spawn(take_ticket, &"abc"[i]);
        await_queue_of(i + 1);
    }
    tickets = 1;
    OK(pthread_cond_signal(&ticket_issued));
    await_queue_of(2);
    tickets = 2;
    OK(pthread_cond_broadcast(&ticket_issued));
    /* POSIX allows this as soon as nobody is blocked, though the woken have yet to return. */
    OK(pthread_cond_destroy(&ticket_issued));
    OK(pthread_mutex_unlock(&lock));
    for (int i = 0; i < 3; i++) join(threads[i]);
}
