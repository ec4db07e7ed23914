/* Plain moves in inline assembly pass a message, which no detector can see without the annotations. */
#include <sched.h>

#include "../together.h"

void __tsan_acquire(void *), __tsan_release(void *);

int ready, data;

static void publish(void) {
    data = 42; /* races */
    IF_FIXED(__tsan_release(&ready));
    __asm__ volatile("movl $1, (%0)" : : "r"(&ready) : "memory");
}

static void receive(void) {
    for (int seen = 0; !seen; sched_yield()) __asm__ volatile("movl (%1), %0" : "=r"(seen) : "r"(&ready) : "memory");
    __tsan_acquire(&ready);
    sink = data; /* races */
}

int main(void) { TOGETHER(publish, receive); }
