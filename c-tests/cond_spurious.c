/* A wait may end before anything has signalled.

BEGIN_TEST_SPEC
["signalled", "spurious"]
END_TEST_SPEC
*/
#include "test.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool ready;

static void *make_ready(void *arg) {
    OK(pthread_mutex_lock(&lock));
    ready = true;
    OK(pthread_cond_signal(&changed));
    OK(pthread_mutex_unlock(&lock));
    return arg;
}

int main(void) {
    OK(pthread_mutex_lock(&lock));
    pthread_t thread = spawn(make_ready, NULL);
    OK(pthread_cond_wait(&changed, &lock));
    printf(ready ? "signalled" : "spurious");
    OK(pthread_mutex_unlock(&lock));
    join(thread);
}
