/* Each thread does much work that no other sees, and then adds to a shared total with no lock. */
#include <stdlib.h>

#include "together.h"

enum { CELLS = 2000 };

volatile int total;

static __attribute__((noinline)) void add(volatile int *cell) { *cell = *cell + 1; }

static void work(void) {
    int local[CELLS] = {0}, *block = calloc(CELLS, sizeof *block);
    for (int i = 0; i < CELLS; i++) add(&local[i]), add(&block[i]);
    add(&total);
    free(block);
}

int main(void) {
    TOGETHER(work, work);
    assert(total == 2);
}
