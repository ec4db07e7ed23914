/* processes: a parent gets a byte from each of two children.
 * processes ROUNDS: a parent and a child pass a byte back and forth. */
#include "../../c-tests/test.h"

#include <sys/wait.h>
#include <unistd.h>

static int up[2], down[2];

static void put(int *ends) { RETURNS(1, write(ends[1], "x", 1)); }

static void get(int *ends) {
    char byte;
    RETURNS(1, read(ends[0], &byte, 1));
}

static void hear_two_children(void) {
    for (int child = 0; child < 2; child++) {
        if (fork() == 0) put(up), _exit(0);
    }
    get(up), get(up);
}

static void pass_a_byte(int rounds) {
    if (fork() == 0) {
        while (rounds--) get(down), put(up);
        _exit(0);
    }
    while (rounds--) put(down), get(up);
}

int main(int argc, char **argv) {
    OK(pipe(up));
    OK(pipe(down));
    if (argc == 1) hear_two_children();
    else pass_a_byte(atoi(argv[1]));
    for (int status; wait(&status) > 0;) OK(status);
}
