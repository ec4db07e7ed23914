/* A harness for libFuzzer that fuzzes input and schedule together: the first bytes are two clients'
 * requests, and the rest is the schedule. docs/fuzzers.md says how to build and run it.
 *
 * A withdrawal tests the balance and takes the money in two critical sections. The account is
 * overdrawn only if the amounts are right and the other client comes between them. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unthread.h>

enum { CLIENTS = 2, REQUESTS = 2, OPENING_BALANCE = 100 };

/* A deposit if it is positive, and otherwise a withdrawal. */
typedef int8_t request;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int balance;

static void serve(request amount) {
    pthread_mutex_lock(&lock);
    bool is_covered = balance + amount >= 0;
#ifndef FIXED
    pthread_mutex_unlock(&lock);

    pthread_mutex_lock(&lock);
#endif
    if (is_covered) balance += amount;
    if (balance < 0) abort();
    pthread_mutex_unlock(&lock);
}

static void *client(void *requests) {
    for (int i = 0; i < REQUESTS; i++) serve(((request *)requests)[i]);
    return NULL;
}

static void test(void *input) {
    request(*requests)[REQUESTS] = input;
    balance = OPENING_BALANCE; /* unthread_run does not restore memory */
    pthread_t clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) pthread_create(&clients[i], NULL, client, requests[i]);
    for (int i = 0; i < CLIENTS; i++) pthread_join(clients[i], NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    request requests[CLIENTS][REQUESTS];
    if (size < sizeof requests) return 0;
    memcpy(requests, data, sizeof requests);

    int status = unthread_run(test, requests, data + sizeof requests, size - sizeof requests);
    if (status != 0 && status != 51) abort(); /* 51 is a run that unthread_assume dropped */
    return 0;
}
