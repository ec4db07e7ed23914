/* A Treiber stack with a version count against ABA. Three threads each pop and push twice. */
#include <stdint.h>

#include "weaken.h"

enum { NODES = 3 };

static struct {
    atomic_uint next;
    int uses;
} nodes[NODES + 1];
/* The version, and below it the index of the top node. */
static _Atomic uint64_t head;

static uint64_t successor(uint64_t old, uint32_t top) { return ((old >> 32) + 1) << 32 | top; }

static void push(uint32_t node) {
    uint64_t old = LOAD(head, RELAXED);
    do STORE(nodes[node].next, (uint32_t)old, RELAXED);
    while (!atomic_compare_exchange_weak_explicit(&head, &old, successor(old, node), NEEDED(1, release, relaxed), RELAXED));
}

static uint32_t pop(void) {
    uint64_t old = LOAD(head, memory_order_acquire);
    while ((uint32_t)old && !atomic_compare_exchange_weak(&head, &old, successor(old, LOAD(nodes[(uint32_t)old].next, RELAXED)))) {}
    return (uint32_t)old;
}

static void borrow(void) {
    for (int round = 0; round < 2; round++) {
        uint32_t node = pop();
        assert(node);
        nodes[node].uses++;
        push(node);
    }
}

int main(void) {
    for (uint32_t node = 1; node <= NODES; node++) push(node);
    TOGETHER(borrow, borrow, borrow);
    assert(nodes[1].uses + nodes[2].uses + nodes[3].uses == 6);
}
