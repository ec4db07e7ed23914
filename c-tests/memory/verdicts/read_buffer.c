/* One thread reads from a descriptor into the half of a buffer that another is sending. */
#include <fcntl.h>
#include <unistd.h>

#include "../together.h"

static char buffer[64];
static int source, drain;

static void fill(void) { sink = read(source, buffer + BROKEN_OR_FIXED(31, 32), 32); /* races */ }

static void send_half(void) { sink = write(drain, buffer, 32); /* races */ }

int main(void) {
    source = open("/dev/zero", O_RDONLY);
    drain = open("/dev/null", O_WRONLY);
    TOGETHER(fill, send_half);
}
