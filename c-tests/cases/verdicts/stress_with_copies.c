// stress_with_copies NAME: a thread whose rounds are long but have few instructions takes virtual time too, so the sleep ends.
#include "check.h"

#include <sys/mman.h>

static atomic_int stop;
static char from[1 << 19], to[sizeof from];

static void *work(void *name) {
    for (char round = 0; !stop; round++) {
        static volatile size_t size = sizeof from;
        static void *volatile block;
        void *start = to;
        size_t count = size;
        from[0] = round;
        if (!strcmp(name, "memcpy")) memcpy(to, from, size);
        if (!strcmp(name, "calloc")) free(block), block = calloc(1, size);
        if (!strcmp(name, "rep")) __asm__ volatile("rep stosb" : "+D"(start), "+c"(count) : "a"(round) : "memory");
        if (!strcmp(name, "mmap")) munmap(mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size);
    }
    return to;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    pthread_t worker = start(work, argv[1]);
    usleep(50000);
    stop = 1;
    pthread_join(worker, NULL);
}
