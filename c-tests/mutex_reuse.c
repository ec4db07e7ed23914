/* Memory that held a locked or destroyed mutex is a fresh one once it is zeroed or assigned.

BEGIN_TEST_SPEC
["ok"]
END_TEST_SPEC
*/
#include "test.h"

static void *use(void *mutex) {
    OK(pthread_mutex_lock(mutex));
    OK(pthread_mutex_unlock(mutex));
    return NULL;
}

int main(void) {
    pthread_mutex_t *mutex = calloc(1, sizeof *mutex);
    use(mutex);
    OK(pthread_mutex_destroy(mutex));
    memset(mutex, 0, sizeof *mutex);
    join(spawn(use, mutex));

    OK(pthread_mutex_lock(mutex));
    *mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    join(spawn(use, mutex));
    OK(pthread_mutex_lock(mutex));
    use(mutex);
    OK(pthread_mutex_unlock(mutex));

    memset(mutex, 0xa5, sizeof *mutex);
    OK(pthread_mutex_init(mutex, NULL));
    join(spawn(use, mutex));
    free(mutex);
    printf("ok");
}
