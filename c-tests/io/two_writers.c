/* Two threads write a letter each to the channel of the kind argv[1], and main prints what it reads. */
#include "io.h"

static int ends[2];

static void *write_letter(void *letter) {
    put(ends[1], *(char *)letter);
    return NULL;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    open_channel(argv[1], ends);
    pthread_t a = spawn(write_letter, "a"), b = spawn(write_letter, "b");
    putchar(take(ends[0]));
    putchar(take(ends[0]));
    join(a);
    join(b);
    OK(close(ends[1]));
    char rest;
    RETURNS(0, read(ends[0], &rest, 1));
}
