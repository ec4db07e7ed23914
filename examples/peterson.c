/* Peterson's lock, taken for ever or three times. With its first two steps swapped, it lets both threads in.
 *
 *     unthread explore -- ./peterson [thrice] [swapped] [unfair|strong]
 */
#include "model.h"

static bool flag[2], inside[2], thrice, swapped;
static int turn;
static unthread_fairness_t fairness;

static bool may_enter(void *arg) {
    int me = (int)(intptr_t)arg;
    return !flag[1 - me] || turn == me;
}

static void give_turn(int me) {
    unthread_step("give the turn");
    turn = 1 - me;
}

static void *contend(void *arg) {
    int me = (int)(intptr_t)arg, rounds = 0;
    OBSERVE(rounds);
    unthread_fairness(fairness);
    for (; rounds < 3; rounds += thrice) {
        if (swapped) give_turn(me);
        unthread_step("raise the flag");
        flag[me] = true;
        if (!swapped) give_turn(me);
        unthread_await("pass", may_enter, arg);
        unthread_step("enter");
        inside[me] = true;
        unthread_step("leave");
        inside[me] = false;
        unthread_step("lower the flag");
        flag[me] = false;
    }
    return NULL;
}

static bool exclusive(void *arg) { return (void)arg, !(inside[0] && inside[1]); }
static bool is_set(void *arg) { return *(bool *)arg; }

int main(int argc, char **argv) {
    (void)argc;
    thrice = has_word(argv, "thrice");
    swapped = has_word(argv, "swapped");
    fairness = fairness_among(argv);
    OBSERVE(flag[0]);
    OBSERVE(flag[1]);
    OBSERVE(turn);
    OBSERVE(inside[0]);
    OBSERVE(inside[1]);
    unthread_always("exclusion", exclusive, NULL);
    unthread_eventually("enters", is_set, &inside[0]);
    unthread_always_eventually("keeps entering", is_set, &inside[0]);
    run_threads(2, contend);
}
