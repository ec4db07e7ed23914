// A static local is built once, which orders its constructor and nothing after it.
#include "../together.h"

struct Registry {
    Registry() : entries(sink + 1) {}
    long entries;
};

static Registry &registry() {
    static Registry instance;
    return instance;
}

static void use() {
    sink = registry().entries BROKEN_OR_FIXED(++, ); /* races */
}

int main() { TOGETHER(use, use, use); }
