/* Two transfers in opposite directions take the same two locks in opposite orders. */
#define _GNU_SOURCE
#include <pthread.h>

static struct account {
    long balance;
    pthread_mutex_t lock;
} accounts[2] = {{100, PTHREAD_MUTEX_INITIALIZER}, {100, PTHREAD_MUTEX_INITIALIZER}};

static void transfer(struct account *from, struct account *to, long amount) {
    pthread_mutex_lock(&from->lock);
    pthread_mutex_lock(&to->lock);
    from->balance -= amount;
    to->balance += amount;
    pthread_mutex_unlock(&to->lock);
    pthread_mutex_unlock(&from->lock);
}

static void *pay(void *arg) {
    transfer(&accounts[0], &accounts[1], 30);
    return arg;
}

static void *refund(void *arg) {
    transfer(&accounts[1], &accounts[0], 7);
    return arg;
}

int main(void) {
    pthread_t payer, refunder;
    pthread_create(&payer, NULL, pay, NULL);
    pthread_create(&refunder, NULL, refund, NULL);
    pthread_join(payer, NULL);
    pthread_join(refunder, NULL);
}
