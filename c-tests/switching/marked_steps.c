/* Correct as a model: the code between two marked steps is atomic. */
#include <unthread.h>

#include "threads.h"

static volatile int counter;

static void *increment(void *unused) {
    unthread_step("increment");
    counter = counter + 1;
    return unused;
}

int main(void) {
    together(increment, increment, NULL);
    assert(counter == 2);
}
