/* Takes a blocking write of more than PIPE_BUF bytes for whole, which holds only while no handler can interrupt it. */
#include <assert.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

static void on_resize(int number) { (void)number; }

int main(int argc, char **argv) {
    static char frame[3 * PIPE_BUF];
    int ends[2];
    if (argc > 1 && *argv[1]) signal(SIGWINCH, on_resize);
    assert(!pipe(ends) && write(ends[1], frame, sizeof frame) == sizeof frame);
    return 0;
}
