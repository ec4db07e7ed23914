/* A thread inherits the name of its creator, and any thread can change it.

BEGIN_TEST_SPEC
["parent", "renamed"]
END_TEST_SPEC
*/
#include "test.h"

static sem_t renamed;

static void *print_own_name(void *arg) {
    char name[16];
    OK(pthread_getname_np(pthread_self(), name, sizeof name));
    printf("%s", name);
    OK(sem_wait(&renamed));
    return arg;
}

int main(void) {
    char name[16];
    OK(sem_init(&renamed, 0, 0));
    OK(pthread_setname_np(pthread_self(), "parent"));
    RETURNS(ERANGE, pthread_setname_np(pthread_self(), "sixteen letters!"));
    RETURNS(ERANGE, pthread_getname_np(pthread_self(), name, 4));

    pthread_t thread = spawn(print_own_name, NULL);
    sched_yield();
    OK(pthread_setname_np(thread, "renamed"));
    OK(pthread_getname_np(thread, name, sizeof name));
    assert(strcmp(name, "renamed") == 0);
    OK(sem_post(&renamed));
    join(thread);

    OK(pthread_getname_np(pthread_self(), name, sizeof name));
    assert(strcmp(name, "parent") == 0);
}
