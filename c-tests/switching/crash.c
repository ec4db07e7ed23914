/* A pointer that is cleared between its test and its use. */
#include "threads.h"

static int value;
static int *volatile pointer = &value;

static void *use(void *unused) {
    if (pointer) *pointer += 1;
    return unused;
}

static void *clear(void *unused) {
    pointer = NULL;
    return unused;
}

int main(void) {
    together(use, clear, NULL);
}
