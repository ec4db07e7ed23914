/* Checks each of its many allocations but one, which the argument names. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void *volatile kept;

/* Nothing fails before main. */
__attribute__((constructor)) static void set_up(void) { *(char *)(kept = malloc(1)) = 0; }

static int is_checked(const char *unchecked, const char *function) {
#ifdef FIXED
    return unchecked && function;
#else
    return strcmp(unchecked, function) != 0;
#endif
}

int main(int argc, char **argv) {
    const char *unchecked = argv[argc - 1];
    for (int i = 0; i < 500; i++) {
        if (!(kept = calloc(1, 24))) return 0;
        free(kept);
    }
    volatile char *block = kept = malloc(32);
    if (!block && is_checked(unchecked, "malloc")) return 0;
    block[0] = 1;
    block = kept = realloc(kept, 300000);
    if (!block && is_checked(unchecked, "realloc")) return 0;
    block[0] = 2;
    block = kept = strdup(unchecked);
    if (!block && is_checked(unchecked, "strdup")) return 0;
    block[0] = 3;
    /* The error is MAP_FAILED, and not NULL. */
    block = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == (is_checked(unchecked, "mmap") ? MAP_FAILED : NULL)) return 0;
    block[0] = 4;
    return 0;
}
