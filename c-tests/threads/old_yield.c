/* Calls pthread_yield, as binaries from before glibc 2.34 do, and says who is in control. */
#include "../test.h"

#include <unthread.h>

int old_pthread_yield(void);
__asm__(".symver old_pthread_yield, pthread_yield@GLIBC_2.2.5");

static void *print_twice(void *letter) {
    putchar(*(char *)letter);
    OK(old_pthread_yield());
    putchar(*(char *)letter);
    return NULL;
}

int main(void) {
    if (!unthread_test()) return puts("glibc") < 0;
    for_each_letter("ab", print_twice);
}
