/* Each phase reads a neighbour's cell, but the next phase's write does not wait for that. */
#include "../together.h"

pthread_barrier_t phase;
int cells[2];

static void work(int me) {
    for (int round = 0; round < 3; round++) {
        cells[me] = round; /* races */
        pthread_barrier_wait(&phase);
        sink = cells[1 - me]; /* races */
        IF_FIXED(pthread_barrier_wait(&phase));
    }
}

static void left(void) { work(0); }
static void right(void) { work(1); }

int main(void) {
    pthread_barrier_init(&phase, NULL, 2);
    TOGETHER(left, right);
}
