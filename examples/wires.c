/* Wires from Alice to Bob, who have 5 each. The amounts are chosen, so every one is tried.
 *
 *     unthread explore -- ./wires one|any|two|check|atomic [unfair|strong]
 */
#include "model.h"

static int alice = 5, bob = 5, common_amount = 3;
static bool atomic;
static unthread_fairness_t fairness;

static void *wire(void *arg) {
    unthread_fairness(fairness);
    unthread_step("withdraw");
    alice -= common_amount;
    unthread_step("deposit");
    bob += common_amount;
    return arg;
}

static void *checked_wire(void *arg) {
    int amount = 0;
    OBSERVE(amount);
    unthread_fairness(fairness);
    unthread_step("choose");
    amount = 1 + (int)unthread_choose(atomic ? 3 : 4);
    unthread_step("check");
    if (amount > alice) return arg;
    if (!atomic) unthread_step("withdraw");
    alice -= amount;
    unthread_step("deposit");
    bob += amount;
    return arg;
}

static bool solvent(void *arg) { return (void)arg, alice >= 0; }
static bool balanced(void *arg) { return (void)arg, alice + bob == 10; }

int main(int argc, char **argv) {
    (void)argc;
    fairness = fairness_among(argv);
    atomic = has_word(argv, "atomic");
    if (has_word(argv, "any")) common_amount = (int)unthread_choose(8);
    if (has_word(argv, "two")) common_amount = 1 + (int)unthread_choose(4);
    OBSERVE(alice);
    OBSERVE(bob);
    OBSERVE(common_amount);
    unthread_always("solvent", solvent, NULL);
    unthread_eventually_always("balanced", balanced, NULL);
    if (atomic || has_word(argv, "check"))
        run_threads(2, checked_wire);
    else
        run_threads(has_word(argv, "two") ? 2 : 1, wire);
}
