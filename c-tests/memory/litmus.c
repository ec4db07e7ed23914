/* Litmus tests. The arguments are a test's name and `relaxed`, `acquire/release` or `seq_cst`,
 * and the output is what the loads saw, as digits. docs/memory.md lists the outcomes. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "together.h"

static atomic_int x, y;
static int r[4];
static memory_order loads, stores, fences;

#define RELAXED memory_order_relaxed
#define LOAD(object, order) atomic_load_explicit(&object, order)
#define STORE(object, value, order) atomic_store_explicit(&object, value, order)
#define THREAD(name, body) \
    static void name(void) { body; }

THREAD(write_x, STORE(x, 1, stores))
THREAD(write_y, STORE(y, 1, stores))
THREAD(write_x_twice, write_x(); STORE(x, 2, stores))
THREAD(write_x_y, write_x(); write_y())
THREAD(read_x_x, r[0] = LOAD(x, loads); r[1] = LOAD(x, loads))
THREAD(read_y_x, r[0] = LOAD(y, loads); r[1] = LOAD(x, loads))
THREAD(read_x_y, r[2] = LOAD(x, loads); r[3] = LOAD(y, loads))
THREAD(write_x_read_y, write_x(); r[0] = LOAD(y, loads))
THREAD(write_y_read_x, write_y(); r[1] = LOAD(x, loads))
THREAD(read_x_write_y, r[0] = LOAD(x, loads); write_y())
THREAD(read_y_write_x, r[1] = LOAD(y, loads); write_x())
THREAD(add_2_to_y, atomic_fetch_add_explicit(&y, 2, RELAXED))
THREAD(double_y, if (LOAD(y, RELAXED) == 1) STORE(y, 2, RELAXED))
THREAD(write_x_y_y, write_x_y(); STORE(y, 2, RELAXED))
THREAD(read_y_relaxed_x, r[0] = LOAD(y, loads); r[1] = LOAD(x, RELAXED))
THREAD(write_x_fence_y, STORE(x, 1, RELAXED); atomic_thread_fence(stores); STORE(y, 1, RELAXED))
THREAD(read_y_fence_x, r[0] = LOAD(y, RELAXED); atomic_thread_fence(loads); r[1] = LOAD(x, RELAXED))
THREAD(write_x_fence_read_y, STORE(x, 1, RELAXED); atomic_thread_fence(fences); r[0] = LOAD(y, RELAXED))
THREAD(write_y_fence_read_x, STORE(y, 1, RELAXED); atomic_thread_fence(fences); r[1] = LOAD(x, RELAXED))

static const struct {
    const char *name;
    int digits, count;
    task threads[4];
} tests[] = {
    {"store buffering", 2, 2, {write_x_read_y, write_y_read_x}},
    {"message passing", 2, 2, {write_x_y, read_y_x}},
    {"load buffering", 2, 2, {read_x_write_y, read_y_write_x}},
    {"IRIW", 4, 4, {write_x, write_y, read_y_x, read_x_y}},
    {"coherence", 2, 2, {write_x_twice, read_x_x}},
    {"release sequence, update", 2, 3, {write_x_y, add_2_to_y, read_y_relaxed_x}},
    {"release sequence, own store", 2, 2, {write_x_y_y, read_y_relaxed_x}},
    {"release sequence, broken", 2, 3, {write_x_y, double_y, read_y_relaxed_x}},
    {"fences, message passing", 2, 2, {write_x_fence_y, read_y_fence_x}},
    {"fences, store buffering", 2, 2, {write_x_fence_read_y, write_y_fence_read_x}},
};

int main(int argc, char **argv) {
    assert(argc == 3);
    if (strcmp(argv[2], "seq_cst") == 0) {
        loads = stores = fences = memory_order_seq_cst;
    } else if (strcmp(argv[2], "acquire/release") == 0) {
        loads = memory_order_acquire, stores = memory_order_release, fences = memory_order_acq_rel;
    }
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        if (strcmp(argv[1], tests[i].name) != 0) continue;
        run_together(tests[i].threads, tests[i].count);
        for (int digit = 0; digit < tests[i].digits; digit++) putchar('0' + r[digit]);
        return 0;
    }
    return 2;
}
