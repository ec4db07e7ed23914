/* The classic models that are too small to be examples. The first argument names one. */
#include "../../examples/model.h"

static unthread_fairness_t fairness;
static int count, rounds, capacity, produced, consumed, lamp;
static bool computes, awaits_room, found;

static void *increment(void *arg) {
    int seen = 0, round = 0;
    OBSERVE(seen);
    OBSERVE(round);
    unthread_fairness(fairness);
    for (; round < rounds; round++) {
        unthread_step("read");
        seen = count;
        if (computes) unthread_step("compute");
        unthread_step("write");
        count = seen + 1;
        seen = 0;
    }
    return arg;
}

static bool is_four(void *arg) { return *(int *)arg == 4; }
static bool is_ten(void *arg) { return *(int *)arg == 10; }
static bool is_green(void *arg) { return *(int *)arg == 1; }
static bool is_positive(void *arg) { return *(int *)arg > 0; }
static bool is_set(void *arg) { return *(bool *)arg; }
static bool fits(void *arg) { return *(int *)arg <= capacity; }
static bool has_room(void *arg) { return *(int *)arg < capacity; }

static void *poll_buffer(void *is_consumer) {
    unthread_fairness(fairness);
    while ((is_consumer ? consumed : produced) < 10) {
        unthread_step("poll");
        if (is_consumer && count > 0) consumed++;
        if (!is_consumer && count < capacity) produced++;
        count = produced - consumed;
    }
    return NULL;
}

static void *use_queue(void *is_reader) {
    while (!is_reader) {
        awaits_room ? unthread_await("add", has_room, &count) : unthread_step("add");
        unthread_assume(++count <= capacity + 1);
    }
    for (;;) {
        unthread_await("remove", is_positive, &count);
        count--;
        if (rounds && unthread_choose(2)) {
            unthread_await("put back", has_room, &count);
            count++;
        }
    }
    return NULL;
}

static void *wait_in_vain(void *arg) {
    unthread_await("never", is_set, &found);
    return arg;
}

static void scan(void) {
    static const int values[] = {1, 2, 3, 2};
    OBSERVE(found);
    OBSERVE(produced);
    unthread_eventually("duplicate", is_set, &found);
    unthread_fairness(fairness);
    for (; produced < 4; produced++) {
        unthread_step("look");
        found |= count >> values[produced] & 1;
        count |= 1 << values[produced];
    }
}

static void cycle_lamps(void) {
    OBSERVE(lamp);
    unthread_eventually("green", is_green, &lamp);
    unthread_always_eventually("green again", is_green, &lamp);
    unthread_eventually_always("green for good", is_green, &lamp);
    unthread_fairness(fairness);
    for (;;) {
        unthread_step("change");
        lamp = (lamp + 1) % 3;
    }
}

int main(int argc, char **argv) {
    (void)argc;
    fairness = fairness_among(argv);
    if (has_word(argv, "queue")) capacity = 1 + (int)unthread_choose(19);
    OBSERVE(count);
    OBSERVE(capacity);
    if (has_word(argv, "count-twice")) {
        rounds = 2, computes = true;
        unthread_eventually("four", is_four, &count);
        run_threads(2, increment);
    } else if (has_word(argv, "count-five-times")) {
        rounds = 5, capacity = 10;
        unthread_always("bounded", fits, &count);
        unthread_eventually("positive", is_positive, &count);
        run_threads(2, increment);
    } else if (has_word(argv, "polling")) {
        capacity = 3;
        OBSERVE(consumed);
        unthread_always("bounded", fits, &count);
        unthread_eventually("consumed", is_ten, &consumed);
        run_threads(2, poll_buffer);
    } else if (has_word(argv, "queue") || has_word(argv, "requeue")) {
        if (!capacity) capacity = 14, rounds = 1;
        awaits_room = !has_word(argv, "careless");
        unthread_always("bounded", fits, &count);
        run_threads(has_word(argv, "two-readers") ? 3 : 2, use_queue);
    } else if (has_word(argv, "never")) {
        run_threads(2, wait_in_vain);
    } else if (has_word(argv, "scan")) {
        scan();
    } else {
        cycle_lamps();
    }
}
