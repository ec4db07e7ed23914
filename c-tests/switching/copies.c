/* copies memset|snprintf|read locked|racing: two threads whose only shared accesses are within glibc. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "threads.h"

static char text[64];
static volatile size_t size = sizeof text;
static char function;
static int zeros;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *fill(void *is_locked) {
    if (is_locked) pthread_mutex_lock(&lock);
    if (function == 'm') memset(text, 'x', size);
    if (function == 's') snprintf(text, size, "%d", zeros);
    if (function == 'r') assert(read(zeros, text, size) > 0);
    if (is_locked) pthread_mutex_unlock(&lock);
    return NULL;
}

int main(int argc, char **argv) {
    assert(argc == 3);
    function = argv[1][0];
    zeros = open("/dev/zero", O_RDONLY);
    together(fill, fill, strcmp(argv[2], "locked") ? NULL : argv);
}
