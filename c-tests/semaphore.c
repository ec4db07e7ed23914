/* A semaphore of two lets in two threads at most.

BEGIN_TEST_SPEC
["1", "2"]
END_TEST_SPEC
*/
#include "test.h"

static sem_t seats;
static _Atomic int seated, most = 1;

static void *sit(void *arg) {
    OK(sem_wait(&seats));
    int count = ++seated;
    if (count > 1) most = count;
    assert(count <= 2);
    sched_yield();
    seated--;
    OK(sem_post(&seats));
    return arg;
}

int main(void) {
    int value;
    OK(sem_init(&seats, 0, 2));
    for_each_letter("abc", sit);
    OK(sem_getvalue(&seats, &value));
    assert(value == 2);
    OK(sem_destroy(&seats));
    printf("%d", most);
}
