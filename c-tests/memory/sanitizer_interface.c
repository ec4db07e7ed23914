/* Code that sees ThreadSanitizer's instrumentation may use what all sanitizers offer. With an argument it races. */
#include <sanitizer/allocator_interface.h>
#include <sanitizer/common_interface_defs.h>
#include <stdlib.h>
#include <string.h>

#include "together.h"

static char bytes[16];

static void store(void) { __sanitizer_unaligned_store32(bytes + 5, 0x01020304); }
static void load_last(void) { sink = __sanitizer_unaligned_load16(bytes + 8); }
static void load_next(void) { sink = __sanitizer_unaligned_load16(bytes + 9); }

int main(int argc, char **argv) {
    TOGETHER(store, argc > 1 ? load_last : load_next);
    assert(__sanitizer_unaligned_load64(bytes + 5) == 0x01020304);

    size_t before = __sanitizer_get_current_allocated_bytes();
    void *volatile block = malloc(100);
    assert(__sanitizer_get_allocated_size(block) == 100 && __sanitizer_get_current_allocated_bytes() == before + 100);
    free(block);
    assert(!__sanitizer_get_ownership(block) && __sanitizer_get_current_allocated_bytes() == before);

    char text[4096];
    void *offset;
    assert(__sanitizer_get_module_and_offset_for_pc(main, text, sizeof text, &offset));
    assert(!strcmp(strrchr(text, '/'), strrchr(argv[0], '/')));
    __sanitizer_symbolize_pc(main, "%p", text, sizeof text);
    assert(strstr(text, "+0x"));

    assert(__sanitizer_acquire_crash_state() && !__sanitizer_acquire_crash_state());
    __sanitizer_set_death_callback(abort);
    __sanitizer_print_stack_trace();
}
