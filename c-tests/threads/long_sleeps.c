/* Threads sleep for days. Prints their order, the days that passed and the starting date. */
#include "../test.h"

enum { DAY = 24 * 60 * 60 };

static void *sleep_days(void *digit) {
    sleep(DAY * (*(char *)digit - '0'));
    putchar(*(char *)digit);
    return NULL;
}

int main(void) {
    time_t start = time(NULL);
    for_each_letter("312", sleep_days);
    printf(" in %ld days from %ld", (time(NULL) - start) / DAY, start);
}
