/* Michael and Scott's queue, whose nodes are freed under hazard pointers. */
#include <stdlib.h>

#include "weaken.h"

enum { THREADS = 3, ROUNDS = 2 };

struct node {
    _Atomic(struct node *) next;
    struct node *next_retired;
    int value;
};

static _Atomic(struct node *) head, tail, hazards[2 * THREADS];
static atomic_int threads, total;
static _Thread_local _Atomic(struct node *) *mine;
static _Thread_local struct node *retired;

static struct node *protect(int slot, _Atomic(struct node *) *source) {
    for (struct node *seen = LOAD(*source, RELAXED), *again;; seen = again) {
        STORE(mine[slot], seen, memory_order_release);
        atomic_thread_fence(NEEDED(1, seq_cst, acq_rel));
        if ((again = LOAD(*source, memory_order_acquire)) == seen) return seen;
    }
}

static int is_protected(struct node *node) {
    for (int i = 0; i < 2 * THREADS; i++)
        if (LOAD(hazards[i], NEEDED(2, acquire, relaxed)) == node) return 1;
    return 0;
}

static void retire(struct node *node) {
    node->next_retired = retired;
    retired = node;
    atomic_thread_fence(memory_order_seq_cst);
    for (struct node **link = &retired; (node = *link);) {
        if (is_protected(node)) {
            link = &node->next_retired;
        } else {
            *link = node->next_retired;
            free(node);
        }
    }
}

static void enqueue(int value) {
    struct node *node = calloc(1, sizeof *node);
    node->value = value;
    for (;;) {
        struct node *last = protect(0, &tail), *next = NULL;
        int is_linked = atomic_compare_exchange_strong(&last->next, &next, node);
        atomic_compare_exchange_strong(&tail, &last, is_linked ? node : next);
        if (is_linked) return;
    }
}

static int dequeue(void) {
    for (;;) {
        struct node *first = protect(0, &head), *next = protect(1, &first->next), *last = first;
        if (!next || head != first) continue;
        atomic_compare_exchange_strong(&tail, &last, next);
        int value = next->value;
        if (!atomic_compare_exchange_strong(&head, &first, next)) continue;
        STORE(mine[0], NULL, memory_order_release);
        retire(first);
        return value;
    }
}

static void work(void) {
    mine = &hazards[2 * threads++];
    for (int round = 1; round <= ROUNDS; round++) {
        enqueue(round);
        atomic_fetch_add_explicit(&total, dequeue(), RELAXED);
    }
}

int main(void) {
    head = tail = calloc(1, sizeof *head);
    TOGETHER(work, work, work);
    assert(total == THREADS * ROUNDS * (ROUNDS + 1) / 2);
}
