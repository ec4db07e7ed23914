/* library_calls NAME: bugs in which glibc or the kernel makes the shared accesses. */
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "threads.h"

static char text[64];
static char *block;
static void *tree;
static int ends[2];

static void *append(void *word) { return strcpy(text + strlen(text), word); }

static void *split(void *unused) {
    char line[] = "a b";
    strtok(line, " ");
    assert(strtok(NULL, " ") == line + 2);
    return unused;
}

static int compare(const void *left, const void *right) { return strcmp(left, right); }

static void *insert_once(void *unused) {
    char *key = strdup("key");
    if (!tfind(key, &tree, compare)) assert(*(char **)tsearch(key, &tree, compare) == key);
    return unused;
}

static void *read_umask(void *unused) {
    mode_t mask = umask(0);
    assert(mask == 022);
    return umask(mask), unused;
}

static void *release(void *unused) { return free(block), unused; }
static void *grow(void *unused) { return (void)unused, realloc(block, 5000); }
static void *measure(void *unused) { return (char *)unused + strlen(block); }
static void *format(void *unused) { return snprintf(text, sizeof text, "%d %s", 1, block), unused; }
static void *send_block(void *unused) { return (char *)unused + write(ends[1], block, 1); }
static void *peek(void *unused) { return (char *)unused + block[1]; }

/* Correct: a count of zero uses nothing. */
static void *use_none(void *unused) {
    static volatile int none;
    char own[8];
    memcpy(own, block, none);
    snprintf(own, sizeof own, "%.*s", none, block);
    return (char *)unused + strncmp(own, block, none) + write(ends[1], block, none);
}

int main(int argc, char **argv) {
    assert(argc == 2 && pipe(ends) == 0);
    block = strdup("some text");
    if (!strcmp(argv[1], "append")) {
        together(append, append, argv[1]);
        assert(strlen(text) == 2 * strlen(argv[1]));
    }
    if (!strcmp(argv[1], "strtok")) together(split, split, NULL);
    if (!strcmp(argv[1], "tsearch")) together(insert_once, insert_once, NULL);
    if (!strcmp(argv[1], "umask")) umask(022), together(read_umask, read_umask, NULL);
    if (!strcmp(argv[1], "strlen")) together(measure, release, NULL);
    if (!strcmp(argv[1], "snprintf")) together(format, release, NULL);
    if (!strcmp(argv[1], "write")) together(send_block, release, NULL);
    if (!strcmp(argv[1], "realloc")) together(peek, grow, NULL);
    if (!strcmp(argv[1], "none")) together(use_none, release, NULL);
}
