/* Two threads read, then write, a counter in separate critical sections: an update can be lost.

BEGIN_TEST_SPEC
["1", "2"]
END_TEST_SPEC
*/
#include "test.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int counter;

static void *increment(void *arg) {
    OK(pthread_mutex_lock(&lock));
    int seen = counter;
    OK(pthread_mutex_unlock(&lock));

    OK(pthread_mutex_lock(&lock));
    counter = seen + 1;
    OK(pthread_mutex_unlock(&lock));
    return arg;
}

int main(void) {
    for_each_letter("ab", increment);
    printf("%d", counter);
}
