/* exec_loop COUNT PROGRAM [ARGUMENT...]: runs a program again and again, as cheaply as glibc can. */
#include "../../c-tests/test.h"

#include <spawn.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
    assert(argc >= 3);
    for (int left = atoi(argv[1]); left > 0; left--) {
        pid_t child;
        int status;
        OK(posix_spawn(&child, argv[2], NULL, NULL, &argv[2], environ));
        RETURNS(child, waitpid(child, &status, 0));
        OK(status);
    }
}
