/* copies locked|racing: two threads whose only shared accesses are within glibc. */
#include <string.h>

#include "threads.h"

static char text[64];
static volatile size_t size = sizeof text;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *fill(void *is_locked) {
    if (is_locked) pthread_mutex_lock(&lock);
    memset(text, 'x', size);
    if (is_locked) pthread_mutex_unlock(&lock);
    return NULL;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    together(fill, fill, strcmp(argv[1], "locked") ? NULL : argv);
}
