/* A result on the parent's stack is read before the join. */
#include "../together.h"

static void *compute(void *result) {
    *(int *)result = 42; /* races */
    return NULL;
}

int main(void) {
    int result = 0;
    pthread_t thread;
    pthread_create(&thread, NULL, compute, &result);
    IF_FIXED(pthread_join(thread, NULL));
    sink = result; /* races */
    BROKEN_OR_FIXED(pthread_join(thread, NULL), (void)0);
}
