// stress_with_copies memcpy|calloc: a thread whose work is all within glibc takes virtual time too, so the sleep ends.
#include "check.h"

static atomic_int stop;
static char from[1 << 19], to[sizeof from];

static void *work(void *copies) {
    for (char round = 0; !stop; round++) {
        static volatile size_t size = sizeof from;
        static void *volatile block;
        from[0] = round;
        if (copies) memcpy(to, from, size);
        else free(block), block = calloc(1, size);
    }
    return to;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    pthread_t worker = start(work, strcmp(argv[1], "memcpy") ? NULL : argv);
    usleep(50000);
    stop = 1;
    pthread_join(worker, NULL);
}
