/* pthread_exit runs the cleanup handlers, innermost first, and then the destructors of keys.

BEGIN_TEST_SPEC
["popped inner outer key joined"]
END_TEST_SPEC
*/
#include "test.h"

static pthread_key_t key;

static void say(void *word) {
    sched_yield();
    printf("%s ", (char *)word);
}

__attribute__((noinline)) static void leave(void *result) {
    pthread_cleanup_push(say, "inner");
    pthread_exit(result);
    pthread_cleanup_pop(0);
}

static void *work(void *result) {
    OK(pthread_setspecific(key, "key"));
    pthread_cleanup_push(say, "outer");
    pthread_cleanup_push(say, "dropped");
    pthread_cleanup_pop(0);
    pthread_cleanup_push(say, "popped");
    pthread_cleanup_pop(1);
    leave(result);
    pthread_cleanup_pop(0);
    return NULL;
}

int main(void) {
    OK(pthread_key_create(&key, say));
    printf("%s", (char *)join(spawn(work, "joined")));
}
