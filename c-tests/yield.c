/* unthread_yield and sched_yield let another thread in.

BEGIN_TEST_SPEC
["aabb", "abab", "abba", "baab", "baba", "bbaa"]
END_TEST_SPEC
*/
#include "test.h"

#include <unthread.h>

static void *print_twice(void *letter) {
    putchar(*(char *)letter);
    if (*(char *)letter == 'a') {
        unthread_yield();
    } else {
        OK(sched_yield());
    }
    putchar(*(char *)letter);
    return NULL;
}

int main(void) { for_each_letter("ab", print_twice); }
