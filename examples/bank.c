/* Two transfers of 5 from Alice to Bob. Nobody is ever overdrawn, but a lost
 * update creates money.
 *
 *     unthread explore -- ./bank [repaired] [unfair|strong]
 */
#include "model.h"

static int alice = 10, bob = 10;
static unthread_fairness_t fairness;

static void *transfer(void *arg) {
    int seen = 0;
    OBSERVE(seen);
    unthread_fairness(fairness);
    unthread_step("read");
    seen = alice;
    unthread_step("debit");
    alice = seen - 5;
    seen = 0;
    unthread_step("credit");
    bob += 5;
    return arg;
}

static void *transfer_at_once(void *arg) {
    unthread_fairness(fairness);
    unthread_step("transfer");
    alice -= 5;
    bob += 5;
    return arg;
}

static bool solvent(void *arg) { return (void)arg, alice >= 0; }
static bool balanced(void *arg) { return (void)arg, alice + bob == 20; }

int main(int argc, char **argv) {
    (void)argc;
    fairness = fairness_among(argv);
    OBSERVE(alice);
    OBSERVE(bob);
    unthread_always("solvent", solvent, NULL);
    unthread_eventually_always("balanced", balanced, NULL);
    run_threads(2, has_word(argv, "repaired") ? transfer_at_once : transfer);
}
