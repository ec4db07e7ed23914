/* Waits for a byte on standard input, while another thread is "busy", "sleeping" or "absent". */
#include "io.h"

static _Atomic bool done;

static void *keep_company(void *manner) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    while (!done && strcmp(manner, "absent")) {
        OK(pthread_mutex_lock(&lock));
        OK(pthread_mutex_unlock(&lock));
        if (!strcmp(manner, "sleeping")) usleep(10000);
    }
    return NULL;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    pthread_t thread = spawn(keep_company, argv[1]);
    RETURNS(1, poll(&(struct pollfd){0, POLLIN, 0}, 1, 30000));
    putchar(take(0));
    done = true;
    join(thread);
}
