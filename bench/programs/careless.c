/* A test that cleans nothing up: it leaves a block, a mapping, and an open file with a new name. */
#include "../../c-tests/test.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <x86intrin.h>

static void *litter(void *unused) {
    char *name = malloc(64);
    // No two runs use the same name, so whatever is kept for each name adds up.
    snprintf(name, 64, "log-%llu", __rdtsc());
    assert(write(open(name, O_WRONLY | O_CREAT, 0600), name, 8) == 8);
    assert(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    return unused;
}

static void *nothing(void *unused) { return unused; }

int main(void) {
    pthread_t threads[2];
    OK(pthread_create(&threads[0], NULL, litter, NULL));
    OK(pthread_create(&threads[1], NULL, nothing, NULL));
    for (int i = 0; i < 2; i++) OK(pthread_join(threads[i], NULL));
}
