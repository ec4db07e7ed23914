/* generated [spin]: two threads share a word only in code that the program has generated. */
#include <string.h>
#include <sys/mman.h>

#include "threads.h"

static int word;

int main(int argc, char **argv) {
    (void)argv;
    const unsigned char set[] = {0xc7, 0x07, 1, 0, 0, 0, 0xc3}; /* mov dword [rdi], 1; ret */
    const unsigned char wait[] = {0x83, 0x3f, 0, 0x74, 0xfb, 0xc3}; /* again: cmp dword [rdi], 0; je again; ret */
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, set, sizeof set), memcpy(code + 64, wait, sizeof wait);
    mprotect(code, 4096, PROT_READ | PROT_EXEC);
    together((void *(*)(void *))(code + (argc > 1 ? 64 : 0)), (void *(*)(void *))code, &word);
}
