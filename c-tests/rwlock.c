/* Readers may be inside together, and never with the writer.

BEGIN_TEST_SPEC
["alone", "together"]
END_TEST_SPEC
*/
#include "test.h"

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static _Atomic int readers, writers;
static _Atomic bool overlapped;

static void *enter(void *role) {
    bool writes = *(char *)role == 'w';
    _Atomic int *inside = writes ? &writers : &readers;
    OK(writes ? pthread_rwlock_wrlock(&lock) : pthread_rwlock_rdlock(&lock));
    ++*inside;
    sched_yield();
    assert(writes ? readers == 0 && writers == 1 : writers == 0);
    if (readers == 2) overlapped = true;
    --*inside;
    OK(pthread_rwlock_unlock(&lock));
    return NULL;
}

int main(void) {
    for_each_letter("rwrw", enter);
    OK(pthread_rwlock_destroy(&lock));
    printf(overlapped ? "together" : "alone");
}
