/* A packed field reaches into the next word, where another thread writes a byte. */
#include "../together.h"

_Alignas(8) union {
    struct __attribute__((packed)) {
        char header[6];
        int length;
    } packet;
    char bytes[16];
} buffer;

static void set_length(void) {
    buffer.packet.length = 1; /* races */
}

static void set_byte(void) {
    buffer.bytes[BROKEN_OR_FIXED(9, 10)] = 1; /* races */
}

int main(void) { TOGETHER(set_length, set_byte); }
