/* Unlocks a spin lock that another thread holds. */
#include "../test.h"

static pthread_spinlock_t spin;

static void *other(void *arg) {
    pthread_spin_unlock(&spin);
    return arg;
}

int main(void) {
    pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_lock(&spin);
    join(spawn(other, NULL));
}
