/* Locks a destroyed spin lock. */
#include "../test.h"

static pthread_spinlock_t spin;

int main(void) {
    pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_destroy(&spin);
    pthread_spin_lock(&spin);
}
