/* A car waits at a light that keeps changing. It is sure to go only if the light
 * is fair and the car strongly fair, since green never lasts.
 *
 *     unthread explore -- ./car [LIGHT [CAR]]      each is unfair, weak or strong
 */
#include "model.h"

static bool green, gone;
static unthread_fairness_t light_fairness, car_fairness;

static bool is_set(void *arg) { return *(bool *)arg; }

static void *light(void *arg) {
    unthread_fairness(light_fairness);
    for (;;) {
        unthread_step("change");
        if (gone) return arg;
        green = !green;
    }
}

int main(int argc, char **argv) {
    light_fairness = fairness_named(argc > 1 ? argv[1] : NULL);
    car_fairness = fairness_named(argc > 2 ? argv[2] : NULL);
    OBSERVE(green);
    OBSERVE(gone);
    unthread_eventually("gone", is_set, &gone);

    pthread_t thread;
    pthread_create(&thread, NULL, light, NULL);
    unthread_fairness(car_fairness);
    unthread_await("go", is_set, &green);
    gone = true;
    pthread_join(thread, NULL);
}
