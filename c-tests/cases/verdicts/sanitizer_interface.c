// Code that sees __SANITIZE_THREAD__ may use <sanitizer/common_interface_defs.h>; it links with
// -fsanitize=thread.
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#ifdef __SANITIZE_THREAD__
#include <sanitizer/common_interface_defs.h>
#define LOAD(at) __sanitizer_unaligned_load32(at)
#else
#define LOAD(at) (*(const char *)(at))
#endif
int main(void) {
    static char bytes[8];
#ifdef __SANITIZE_THREAD__
    __sanitizer_set_death_callback(__sanitizer_print_stack_trace);
#endif
    return LOAD(bytes + 1);
}
