/* Each thread has its own value for a key, and destructors run until the values stay null.

BEGIN_TEST_SPEC
["aabb", "abab", "abba", "baab", "baba", "bbaa"]
END_TEST_SPEC
*/
#include "test.h"

#include <limits.h>

static pthread_key_t printed_twice, stubborn, deleted;
static __thread int prints;
static _Atomic int stubborn_rounds;

static void print(void *letter) {
    assert(pthread_getspecific(printed_twice) == NULL);
    sched_yield();
    putchar(*(char *)letter);
    if (++prints < 2) OK(pthread_setspecific(printed_twice, letter));
}

static void set_again(void *value) {
    stubborn_rounds++;
    OK(pthread_setspecific(stubborn, value));
}

static void *set_values(void *letter) {
    assert(pthread_getspecific(printed_twice) == NULL);
    OK(pthread_setspecific(printed_twice, letter));
    OK(pthread_setspecific(stubborn, letter));
    sched_yield();
    assert(pthread_getspecific(printed_twice) == letter);
    return NULL;
}

static void *delete_own_key(void *value) {
    OK(pthread_setspecific(deleted, value));
    OK(pthread_key_delete(deleted));
    /* The new key may have the same number, but not the old value. */
    OK(pthread_key_create(&deleted, print));
    assert(pthread_getspecific(deleted) == NULL);
    return NULL;
}

int main(void) {
    OK(pthread_key_create(&printed_twice, print));
    OK(pthread_key_create(&stubborn, set_again));
    OK(pthread_key_create(&deleted, print));
    OK(pthread_setspecific(printed_twice, "main's value has no destructor run at exit"));
    join(spawn(delete_own_key, "!"));
    for_each_letter("ab", set_values);
    assert(stubborn_rounds == 2 * PTHREAD_DESTRUCTOR_ITERATIONS);

    int created = 0, result;
    for (pthread_key_t key; (result = pthread_key_create(&key, NULL)) == 0; created++) continue;
    RETURNS(EAGAIN, result);
    assert(created > PTHREAD_KEYS_MAX - 16 && created < PTHREAD_KEYS_MAX);
}
