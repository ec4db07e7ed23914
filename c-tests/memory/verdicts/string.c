/* A name is replaced while another thread measures it. */
#include <string.h>

#include "../together.h"

pthread_spinlock_t lock;
char name[32] = "old name", replacement[32] = "new";

static void rename_it(void) {
    pthread_spin_lock(&lock);
    strcpy(name, replacement); /* races */
    pthread_spin_unlock(&lock);
}

static void measure(void) {
    IF_FIXED(pthread_spin_lock(&lock));
    sink = strlen(name); /* races */
    IF_FIXED(pthread_spin_unlock(&lock));
}

int main(void) {
    pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
    TOGETHER(rename_it, measure);
}
