// Two threads spin until it is their turn, and two do not. The order of the letters shows where the spinners waited.
#include "../test.h"

#include <stdatomic.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int turn;

static void *write_letters(void *letter) {
    int own = *(char *)letter;
    for (int round = 0; round < 3; round++) {
        while (own >= 'x' && turn < 2 * round + own - 'w') {
        }
        OK(pthread_mutex_lock(&mutex));
        putchar(own);
        turn += own < 'x';
        OK(pthread_mutex_unlock(&mutex));
    }
    return NULL;
}

int main(void) { for_each_letter("xyab", write_letters); }
