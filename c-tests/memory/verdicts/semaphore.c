/* A semaphore that guards a variable starts at 2. */
#include <semaphore.h>

#include "../together.h"

sem_t guard;
int total;

static void add(void) {
    sem_wait(&guard);
    total++; /* races */
    sem_post(&guard);
}

int main(void) {
    sem_init(&guard, 0, BROKEN_OR_FIXED(2, 1));
    TOGETHER(add, add);
}
