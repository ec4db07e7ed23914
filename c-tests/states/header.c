/* Calls every function of the header, and prints whether Unthread is in control. It is C99 and C++ at once. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <unthread.h>

static volatile int ready;
static int data;

static bool is_ready(void *arg) { return !arg && ready; }
static bool always(void *arg) { return !arg; }

static void *produce(void *arg) {
    unthread_fairness(UNTHREAD_STRONG);
    unthread_step("produce");
    data = 42;
    ready = 1;
    unthread_event("produced");
    return arg;
}

int main(void) {
    errno = EDOM;
    bool controlled = unthread_test();
    uint32_t chosen = unthread_choose(3);
    assert(errno == EDOM && chosen < (controlled ? 3u : 1u) && unthread_choose(0) == 0);
    unthread_assume(chosen != 2);
    unthread_observe("ready", &ready, sizeof ready);
    unthread_observe("chosen", &chosen, sizeof chosen);
    unthread_forget(&chosen);
    unthread_always("always", always, NULL);
    unthread_eventually("eventually", is_ready, NULL);
    unthread_always_eventually("again", is_ready, NULL);
    unthread_eventually_always("for good", is_ready, NULL);
    unthread_leads_to("leads to", always, is_ready, NULL);

    pthread_t producer;
    pthread_create(&producer, NULL, produce, NULL);
    unthread_yield();
    unthread_await("consume", is_ready, NULL);
    printf("%s %d\n", controlled ? "controlled" : "free", data);
    return pthread_join(producer, NULL);
}
