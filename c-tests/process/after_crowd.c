/* A fork after many threads have come and gone; both processes then make as many again. */
#include "../io/io.h"

enum { CROWD = 100 };

static void *leave(void *arg) { return arg; }

static void gather(void) {
    pthread_t threads[CROWD];
    for (int i = 0; i < CROWD; i++) threads[i] = spawn(leave, NULL);
    for (int i = 0; i < CROWD; i++) join(threads[i]);
}

int main(void) {
    gather();
    pid_t child = fork();
    gather();
    if (child) RETURNS(0, exit_status_of(child));
}
