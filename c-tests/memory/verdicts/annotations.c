/* Inline assembly passes a message, which no detector can see without the annotations. */
#include <sched.h>

#include "../together.h"

void __tsan_acquire(void *), __tsan_release(void *);

int ready, data;

static int swap(int *at, int value) {
    __asm__ volatile("xchgl %0, (%1)" : "+r"(value) : "r"(at) : "memory");
    return value;
}

static void publish(void) {
    data = 42; /* races */
    IF_FIXED(__tsan_release(&ready));
    swap(&ready, 1);
}

static void receive(void) {
    while (!swap(&ready, 0)) sched_yield();
    __tsan_acquire(&ready);
    sink = data; /* races */
}

int main(void) { TOGETHER(publish, receive); }
