/* Neighbouring bit-fields are one memory location; neighbouring bytes are not. */
#include "../together.h"

struct {
    unsigned char open BROKEN_OR_FIXED(: 1, );
    unsigned char dirty BROKEN_OR_FIXED(: 1, );
} flags;

static void set_open(void) {
    flags.open = 1; /* races */
}

static void set_dirty(void) {
    flags.dirty = 1; /* races */
}

int main(void) { TOGETHER(set_open, set_dirty); }
