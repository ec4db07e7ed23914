/* Nobody leaves a round before all have arrived, and any one thread is the serial one.

BEGIN_TEST_SPEC
["a", "b", "c"]
END_TEST_SPEC
*/
#include "test.h"

enum { THREADS = 3, ROUNDS = 3 };

static pthread_barrier_t barrier;
static _Atomic int arrived[ROUNDS], serial[ROUNDS];

static void *take_part(void *letter) {
    for (int round = 0; round < ROUNDS; round++) {
        arrived[round]++;
        int result = pthread_barrier_wait(&barrier);
        assert(arrived[round] == THREADS);
        if (result == 0) continue;
        RETURNS(PTHREAD_BARRIER_SERIAL_THREAD, result);
        serial[round]++;
        if (round == ROUNDS - 1) {
            putchar(*(char *)letter);
            /* Nobody is blocked any more, though the others may have yet to return. */
            OK(pthread_barrier_destroy(&barrier));
        }
    }
    return NULL;
}

int main(void) {
    RETURNS(EINVAL, pthread_barrier_init(&barrier, NULL, 0));
    OK(pthread_barrier_init(&barrier, NULL, THREADS));
    for_each_letter("abc", take_part);
    for (int round = 0; round < ROUNDS; round++) assert(serial[round] == 1);
}
