/* A spin lock excludes, whether it is taken at once or by trying again and again.

BEGIN_TEST_SPEC
["aabb", "bbaa"]
END_TEST_SPEC
*/
#include "test.h"

static pthread_spinlock_t lock;

static void *print_twice(void *letter) {
    if (*(char *)letter == 'a') {
        OK(pthread_spin_lock(&lock));
    } else {
        while (pthread_spin_trylock(&lock) == EBUSY) continue;
    }
    putchar(*(char *)letter);
    sched_yield();
    putchar(*(char *)letter);
    OK(pthread_spin_unlock(&lock));
    return NULL;
}

int main(void) {
    OK(pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE));
    for_each_letter("ab", print_twice);
    OK(pthread_spin_destroy(&lock));
}
