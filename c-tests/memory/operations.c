/* Every atomic operation at every width, and the string functions, give the results that they should. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifndef UNTHREAD
#error "unthread cc defines UNTHREAD"
#endif

#define ORDER __ATOMIC_ACQ_REL
#define CHECK(type)                                                                                      \
    do {                                                                                                 \
        static type cells[3];                                                                            \
        type *cell = &cells[1], expected = 1, all = (type)~(type)0;                                      \
        __atomic_store_n(cell, all, __ATOMIC_RELEASE);                                                   \
        assert(__atomic_fetch_add(cell, 13, ORDER) == all && __atomic_fetch_sub(cell, 2, ORDER) == 12);  \
        assert(__atomic_fetch_and(cell, 6, ORDER) == 10 && __atomic_fetch_or(cell, 3, ORDER) == 2);      \
        assert(__atomic_fetch_xor(cell, 6, ORDER) == 3 && __atomic_fetch_nand(cell, 4, ORDER) == 5);     \
        assert(__atomic_exchange_n(cell, 9, ORDER) == all - 4);                                          \
        assert(!__atomic_compare_exchange_n(cell, &expected, 2, 0, ORDER, 0) && expected == 9);          \
        while (!__atomic_compare_exchange_n(cell, &expected, all, 1, ORDER, 0)) assert(expected == 9);   \
        assert(__atomic_load_n(cell, __ATOMIC_ACQUIRE) == all && cells[0] == 0 && cells[2] == 0);        \
        *cell = 3;                                                                                       \
        assert(__atomic_load_n(cell, __ATOMIC_RELAXED) == 3);                                            \
    } while (0)

int main(int argc, char **argv) {
    (void)argv;
    CHECK(uint8_t);
    CHECK(uint16_t);
    CHECK(uint32_t);
    CHECK(uint64_t);
#ifndef __clang__ /* which leaves these to libatomic */
    CHECK(unsigned __int128);
#endif

    char text[16], *copy;
    memset(text, 0, sizeof text);
    strcat(strcpy(text, "ab"), "cd");
    memmove(text + 1, text, 3 + argc);
    assert(strlen(text) == 5 && strcmp(text, "aabcd") == 0 && strncmp(text, "aax", 2) == 0);
    assert(memchr(text, 'c', 5) == text + 3 && memcmp(text, "aac", 3) < 0 && mempcpy(text, "z", argc) == text + 1);
    assert((copy = strdup(text)) && (copy = realloc(copy, 100000)) && strcmp(copy, "zabcd") == 0);
    assert((copy = realloc(copy, 2)) && copy[1] == 'a' && malloc_usable_size(copy) >= 2);
    free(copy);

    void *aligned;
    assert(posix_memalign(&aligned, 256, 10) == 0 && (uintptr_t)aligned % 256 == 0);
    free(aligned);
    volatile size_t too_much = SIZE_MAX / 2;
    void *volatile refused = calloc(too_much, 4);
    assert(!refused && errno == ENOMEM);
}
