/* Every type of mutex, from an attribute and from its static initialiser, with its errors.

BEGIN_TEST_SPEC
["ok"]
END_TEST_SPEC
*/
#include "test.h"

static void *is_held_by_another(void *mutex) {
    RETURNS(EBUSY, pthread_mutex_trylock(mutex));
    return NULL;
}

static void *may_not_unlock(void *mutex) {
    RETURNS(EPERM, pthread_mutex_unlock(mutex));
    return NULL;
}

static void check(pthread_mutex_t *mutex, int type) {
    bool knows_owner = type == PTHREAD_MUTEX_RECURSIVE || type == PTHREAD_MUTEX_ERRORCHECK;
    OK(pthread_mutex_lock(mutex));
    if (type == PTHREAD_MUTEX_RECURSIVE) {
        OK(pthread_mutex_lock(mutex));
        OK(pthread_mutex_trylock(mutex));
        OK(pthread_mutex_timedlock(mutex, in_ms(CLOCK_REALTIME, -1)));
        for (int depth = 0; depth < 3; depth++) OK(pthread_mutex_unlock(mutex));
    } else {
        RETURNS(EBUSY, pthread_mutex_trylock(mutex));
    }
    if (type == PTHREAD_MUTEX_ERRORCHECK) {
        RETURNS(EDEADLK, pthread_mutex_lock(mutex));
        RETURNS(EDEADLK, pthread_mutex_timedlock(mutex, in_ms(CLOCK_REALTIME, LONG_MS)));
    }
    join(spawn(is_held_by_another, mutex));
    if (knows_owner) join(spawn(may_not_unlock, mutex));
    OK(pthread_mutex_unlock(mutex));
    if (knows_owner) {
        pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
        RETURNS(EPERM, pthread_mutex_unlock(mutex));
        RETURNS(EPERM, pthread_cond_wait(&cond, mutex));
    }
    OK(pthread_mutex_destroy(mutex));
}

int main(void) {
    struct {
        int type;
        pthread_mutex_t mutex;
    } kinds[] = {
        {PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_INITIALIZER},
        {PTHREAD_MUTEX_RECURSIVE, PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP},
        {PTHREAD_MUTEX_ERRORCHECK, PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP},
        {PTHREAD_MUTEX_ADAPTIVE_NP, PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP},
    };
    pthread_mutexattr_t attributes;
    OK(pthread_mutexattr_init(&attributes));
    RETURNS(EINVAL, pthread_mutexattr_settype(&attributes, 99));
    for (int i = 0; i < 4; i++) {
        check(&kinds[i].mutex, kinds[i].type);

        /* The same memory again, as another type. */
        int type;
        OK(pthread_mutexattr_settype(&attributes, kinds[3 - i].type));
        OK(pthread_mutexattr_gettype(&attributes, &type));
        assert(type == kinds[3 - i].type);
        OK(pthread_mutex_init(&kinds[i].mutex, &attributes));
        check(&kinds[i].mutex, type);
    }
    OK(pthread_mutexattr_destroy(&attributes));
    printf("ok");
}
