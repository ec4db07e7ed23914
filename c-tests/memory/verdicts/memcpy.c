/* Two halves of a buffer overlap by a byte. */
#include <string.h>

#include "../together.h"

char buffer[128], source[64];

static void copy(void) {
    memcpy(buffer, source, BROKEN_OR_FIXED(64, 63)); /* races */
}

static void clear(void) {
    memset(buffer + 63, 0, 48); /* races */
}

int main(void) { TOGETHER(copy, clear); }
