/* A plain flag spares the call to pthread_once. */
#include "../together.h"

pthread_once_t once = PTHREAD_ONCE_INIT;
int table;

static void fill(void) {
    table = 7; /* races */
}

static void use(void) {
    if (BROKEN_OR_FIXED(!table, 1)) pthread_once(&once, fill); /* races */
    assert(table == 7);
}

int main(void) { TOGETHER(use, use, use); }
