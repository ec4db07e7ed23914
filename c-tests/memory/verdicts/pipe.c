/* Data is handed over through a pipe, but written after the message. */
#include <unistd.h>

#include "../together.h"

int ends[2], data;

static void notify(void) { assert(write(ends[1], "x", 1) == 1); }

static void produce(void) {
    BROKEN_OR_FIXED(notify(), (void)0);
    data = 42; /* races */
    IF_FIXED(notify());
}

static void consume(void) {
    char message;
    assert(read(ends[0], &message, 1) == 1);
    sink = data; /* races */
}

int main(void) {
    assert(pipe(ends) == 0);
    TOGETHER(consume, produce);
}
