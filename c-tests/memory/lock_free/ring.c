/* Vyukov's bounded queue for many producers and consumers, with busy waits on both sides. */
#include "weaken.h"

enum { SLOTS = 2, ITEMS = 3 };

static struct {
    atomic_uint turn;
    int value;
} slots[SLOTS];
static atomic_uint pushed, popped, total;

/* Waits for the slot whose turn is `ahead` of the cursor, and claims it. */
static unsigned claim(atomic_uint *cursor, unsigned ahead) {
    for (;;) {
        unsigned at = LOAD(*cursor, RELAXED);
        if (LOAD(slots[at % SLOTS].turn, NEEDED(1, acquire, relaxed)) == at + ahead &&
            atomic_compare_exchange_weak_explicit(cursor, &at, at + 1, RELAXED, RELAXED))
            return at;
    }
}

static void produce(void) {
    for (int item = 1; item <= ITEMS; item++) {
        unsigned at = claim(&pushed, 0);
        slots[at % SLOTS].value = item;
        STORE(slots[at % SLOTS].turn, at + 1, NEEDED(2, release, relaxed));
    }
}

static void consume(void) {
    for (int item = 1; item <= ITEMS; item++) {
        unsigned at = claim(&popped, 1);
        atomic_fetch_add_explicit(&total, slots[at % SLOTS].value, RELAXED);
        STORE(slots[at % SLOTS].turn, at + SLOTS, NEEDED(3, release, relaxed));
    }
}

int main(void) {
    for (unsigned i = 0; i < SLOTS; i++) slots[i].turn = i;
    TOGETHER(produce, produce, consume, consume);
    assert(total == ITEMS * (ITEMS + 1));
}
