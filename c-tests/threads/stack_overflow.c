/* A thread recurses without end. */
#include "../test.h"

static volatile bool deeper = true;

static void *recurse(void *arg) {
    volatile char frame[256] = {0};
    return deeper && recurse((void *)frame) ? arg : NULL;
}

int main(void) { join(spawn(recurse, NULL)); }
