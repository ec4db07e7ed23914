/* Memory that passes from one thread to another with no synchronisation that the program can see. */
#define _GNU_SOURCE
#include <malloc.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../together.h"

static atomic_int finished;
static __thread int own;
static int shared;

static __attribute__((noinline)) void touch(volatile char *bytes, size_t size) {
    for (size_t at = 0; at < size; at += size / 4 + 1) bytes[at] = 1;
    bytes[size - 1] = 1;
}

static void blocks(void) {
    for (size_t size = 20; size < 5000000; size *= 7) {
        char *block = malloc(size);
        touch(block, malloc_usable_size(block));
        block = realloc(block, 2 * size);
        assert(block[0] == 1);
        touch(block, 2 * size);
        free(block);
    }
}

static void mappings(void) {
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    touch(page, 4096);
    munmap(page, 4096);
}

static void *detached(void *unused) {
    char local[64];
    touch(local, sizeof local);
    touch((char *)&own, sizeof own);
    atomic_fetch_add_explicit(&finished, 1, memory_order_relaxed);
    return unused;
}

static void stacks(void) {
    for (int started = 1; started <= 3; started++) {
        pthread_t thread;
        pthread_create(&thread, NULL, detached, NULL);
        pthread_detach(thread);
        while (atomic_load_explicit(&finished, memory_order_relaxed) < started) {}
        usleep(1000);
    }
}

static void write_shared(void) { shared = 1; }

static void fork_and_write(void) {
    pid_t child = fork();
    if (child == 0) _exit(++shared == 0);
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
}

static __attribute__((noinline)) void descend(jmp_buf back, int depth) {
    if (depth == 0) longjmp(back, 1);
    if (depth > 0) descend(back, depth - 1);
}

static void jumps(void) {
    jmp_buf back;
    if (!setjmp(back)) descend(back, 20);
    blocks();
}

int main(int argc, char **argv) {
    assert(argc == 2);
    if (!strcmp(argv[1], "blocks")) TOGETHER(blocks, blocks, jumps);
    else if (!strcmp(argv[1], "mappings")) TOGETHER(mappings, mappings);
    else if (!strcmp(argv[1], "stacks")) stacks();
    else if (!strcmp(argv[1], "fork")) TOGETHER(write_shared, fork_and_write);
    else return 2;
}
