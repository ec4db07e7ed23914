/* Three dining philosophers. Naive ones deadlock. Taking the lower fork first cures
 * that, but if they dine for ever, only strong fairness feeds them all.
 *
 *     unthread explore -- ./philosophers [reversed|ordered] [endless] [unfair|strong]
 */
#include "model.h"

enum { THINKING, HUNGRY, EATING };

static const int naive[3][2] = {{2, 0}, {0, 1}, {1, 2}};
static const int reversed[3][2] = {{2, 0}, {0, 1}, {2, 1}};
static const int ordered[3][2] = {{0, 1}, {1, 2}, {0, 2}};
static const int (*order)[2] = naive;

static int taken[3], doing[3];
static bool endless;
static unthread_fairness_t fairness;

static bool is_free(void *fork) { return !*(int *)fork; }

static void *dine(void *arg) {
    int me = (int)(intptr_t)arg, meals = 0;
    int *first = &taken[order[me][0]], *second = &taken[order[me][1]];
    OBSERVE(meals);
    unthread_fairness(fairness);
    for (; meals < 2; meals += !endless) {
        unthread_step("get hungry");
        doing[me] = HUNGRY;
        unthread_await("take the first fork", is_free, first);
        *first = 1;
        unthread_await("take the second fork", is_free, second);
        *second = 1;
        doing[me] = EATING;
        unthread_step("put both down");
        *first = *second = 0;
        doing[me] = THINKING;
    }
    return NULL;
}

static bool is_eating(void *philosopher) { return *(int *)philosopher == EATING; }

static bool one_at_most(void *arg) {
    (void)arg;
    return is_eating(&doing[0]) + is_eating(&doing[1]) + is_eating(&doing[2]) <= 1;
}

int main(int argc, char **argv) {
    (void)argc;
    if (has_word(argv, "reversed")) order = reversed;
    if (has_word(argv, "ordered")) order = ordered;
    endless = has_word(argv, "endless");
    fairness = fairness_among(argv);
    OBSERVE(taken);
    OBSERVE(doing);
    unthread_always("one eats at most", one_at_most, NULL);
    unthread_eventually("eats", is_eating, &doing[0]);
    if (endless) unthread_always_eventually("keeps eating", is_eating, &doing[0]);
    run_threads(3, dine);
}
