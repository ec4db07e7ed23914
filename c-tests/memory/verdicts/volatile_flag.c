/* A spin on a volatile flag. */
#include "../together.h"

BROKEN_OR_FIXED(volatile, _Atomic) int done;

static void await(void) {
    while (!done) {} /* races */
}

static void finish(void) {
    done = 1; /* races */
}

int main(void) { TOGETHER(await, finish); }
