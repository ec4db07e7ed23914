/* A thread gets the stack that it asked for, and pthread_getattr_np describes it.

BEGIN_TEST_SPEC
["ok"]
END_TEST_SPEC
*/
#include "test.h"

enum { KIB = 1024 };

static sem_t described;
static struct {
    char *stack;
    size_t size, guard;
    int detach_state;
} seen;

static void *describe_self(void *arg) {
    pthread_attr_t attributes;
    OK(pthread_getattr_np(pthread_self(), &attributes));
    OK(pthread_attr_getstack(&attributes, (void **)&seen.stack, &seen.size));
    OK(pthread_attr_getguardsize(&attributes, &seen.guard));
    OK(pthread_attr_getdetachstate(&attributes, &seen.detach_state));
    OK(pthread_attr_destroy(&attributes));
    char *local = (char *)&attributes;
    assert(seen.stack <= local && local < seen.stack + seen.size);
    if (arg) memset(seen.stack, 1, KIB); /* its far end is usable */
    OK(sem_post(&described));
    return NULL;
}

static pthread_t describe(const pthread_attr_t *attributes) {
    pthread_t thread;
    OK(pthread_create(&thread, attributes, describe_self, "touch"));
    OK(sem_wait(&described));
    return thread;
}

int main(void) {
    pthread_attr_t attributes;
    size_t default_size;
    OK(sem_init(&described, 0, 0));
    describe_self(NULL);
    OK(sem_wait(&described));

    OK(pthread_attr_init(&attributes));
    OK(pthread_attr_getstacksize(&attributes, &default_size));
    join(describe(NULL));
    assert(seen.size >= default_size && seen.guard == 4 * KIB);
    assert(seen.detach_state == PTHREAD_CREATE_JOINABLE);

    RETURNS(EINVAL, pthread_attr_setstacksize(&attributes, 100));
    RETURNS(EINVAL, pthread_attr_setdetachstate(&attributes, 99));
    OK(pthread_attr_setstacksize(&attributes, 4 * default_size));
    OK(pthread_attr_setguardsize(&attributes, 64 * KIB));
    join(describe(&attributes));
    assert(seen.size >= 4 * default_size && seen.guard == 64 * KIB);

    static _Alignas(4096) char own_stack[128 * KIB];
    OK(pthread_attr_setstack(&attributes, own_stack, sizeof own_stack));
    join(describe(&attributes));
    assert(seen.stack == own_stack && seen.size == sizeof own_stack);
    OK(pthread_attr_destroy(&attributes));

    OK(pthread_attr_init(&attributes));
    OK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN * 2));
    OK(pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED));
    describe(&attributes);
    assert(seen.detach_state == PTHREAD_CREATE_DETACHED);
    printf("ok");
}
