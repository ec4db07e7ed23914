/* A short sleep orders nothing: the thread that does not sleep may be the slower one.

BEGIN_TEST_SPEC
["ab", "ba"]
END_TEST_SPEC
*/
#include "test.h"

static void *print(void *letter) {
    if (*(char *)letter == 'b') OK(usleep(5000));
    sched_yield();
    putchar(*(char *)letter);
    return NULL;
}

int main(void) { for_each_letter("ab", print); }
