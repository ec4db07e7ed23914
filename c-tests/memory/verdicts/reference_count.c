/* The last holder frees a block without the acquire fence. */
#include <stdatomic.h>
#include <stdlib.h>

#include "../together.h"

atomic_int holders = 2;
int *block;

static void use(void) {
    sink = *block;
    if (atomic_fetch_sub_explicit(&holders, 1, memory_order_release) == 1) {
        IF_FIXED(atomic_thread_fence(memory_order_acquire));
        free(block); /* races */
    }
}

int main(void) {
    block = calloc(1, sizeof *block); /* allocates */
    TOGETHER(use, use);
}
