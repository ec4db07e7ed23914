// All clocks are virtual.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <sys/timeb.h>
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
int main(void) {
    struct timeb old_style;
    ftime(&old_style);
    long apart = labs(old_style.time - time(NULL));
    printf("ftime and time are %ld s apart\n", apart);
    return apart > 2;
}
