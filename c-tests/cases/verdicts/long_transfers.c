// sendfile(2), copy_file_range(2): a transfer between files is cut short only by a signal handler, and the program has none.
#include "check.h"
#include <sys/mman.h>
#include <sys/sendfile.h>

int main(void) {
    int source = memfd_create("source", 0), sink = memfd_create("sink", 0);
    const ssize_t size = 32 << 20;
    assert(ftruncate(source, size) == 0 && sendfile(sink, source, &(off_t){0}, size) == size);
    assert(copy_file_range(source, &(off_t){0}, sink, &(off_t){0}, size, 0) == size);
}
