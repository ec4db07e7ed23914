/* Any one thread runs the initialiser, and the others wait until it has finished.

BEGIN_TEST_SPEC
["a", "b", "c"]
END_TEST_SPEC
*/
#include "test.h"

static pthread_once_t outer = PTHREAD_ONCE_INIT, inner = PTHREAD_ONCE_INIT;
static __thread char own_letter;
static bool finished;

static void print_letter(void) {
    sched_yield();
    putchar(own_letter);
}

static void initialise(void) {
    OK(pthread_once(&inner, print_letter));
    sched_yield();
    finished = true;
}

static void *use(void *letter) {
    own_letter = *(char *)letter;
    OK(pthread_once(&outer, initialise));
    assert(finished);
    return NULL;
}

int main(void) { for_each_letter("abc", use); }
