/* generated [spin [counting]]: two threads share a word only in code that the program has generated. */
#include <string.h>
#include <sys/mman.h>

#include "threads.h"

static int word;

int main(int argc, char **argv) {
    (void)argv;
    const unsigned char set[] = {0xc7, 0x07, 1, 0, 0, 0, 0xc3}; /* mov dword [rdi], 1; ret */
    /* again: inc rax; cmp dword [rdi], 0; je again; ret */
    unsigned char wait[] = {0x48, 0xff, 0xc0, 0x83, 0x3f, 0, 0x74, 0xf8, 0xc3};
    if (argc < 3) memset(wait, 0x90, 3); /* nop */
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, set, sizeof set), memcpy(code + 64, wait, sizeof wait);
    mprotect(code, 4096, PROT_READ | PROT_EXEC);
    together((void *(*)(void *))(code + (argc > 1 ? 64 : 0)), (void *(*)(void *))code, &word);
}
