/* Returning from main ends a detached thread wherever it is.

BEGIN_TEST_SPEC
["", "a", "ab"]
END_TEST_SPEC
*/
#include "test.h"

static void *write_letters(void *arg) {
    RETURNS(1, write(STDOUT_FILENO, "a", 1));
    sched_yield();
    RETURNS(1, write(STDOUT_FILENO, "b", 1));
    return arg;
}

int main(void) { OK(pthread_detach(spawn(write_letters, NULL))); }
