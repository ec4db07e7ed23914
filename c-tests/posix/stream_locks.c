/* What a thread prints under flockfile stays together, even against a thread that only calls putchar. */
#include "../test.h"

static void *print(void *letter) {
    char own = *(char *)letter;
    if (own == 'c') return putchar(own), NULL;
    if (own == 'a') flockfile(stdout);
    else while (ftrylockfile(stdout)) continue;
    putchar_unlocked(own);
    sched_yield();
    putchar(own);
    funlockfile(stdout);
    return NULL;
}

int main(void) { for_each_letter("abc", print); }
