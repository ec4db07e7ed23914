/* Locks that order accesses although the program never calls a function to unlock them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../together.h"

#ifdef PLUGIN
int table;
__attribute__((constructor)) static void fill(void) { sched_yield(), table = 7; }
#else
static int data;
static FILE *stream;
static const char *plugin;

/* Constructors have run, under the loader's lock, before `dlopen` returns. */
static void use_plugin(void) { assert(*(int *)dlsym(dlopen(plugin, RTLD_NOW), "table") == 7); }
static void loader(void) { TOGETHER(use_plugin, use_plugin, use_plugin); }

static int count_module(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)info, (void)size, (void)unused;
    return sched_yield(), ++data;
}
static void list_modules(void) { dl_iterate_phdr(count_module, NULL); }
static void modules(void) { TOGETHER(list_modules, list_modules, list_modules); }

/* A stream's own functions run under its lock. */
static ssize_t count_bytes(void *cookie, const char *bytes, size_t size) {
    (void)cookie, (void)bytes;
    sched_yield();
    data += size;
    return size;
}
static void print_twice(void) { fputs("a", stream), fprintf(stream, "%d%d%d%d%d%d", 1, 2, 3, 4, 5, 6); }
static void cookie(void) {
    stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = count_bytes});
    setbuf(stream, NULL);
    TOGETHER(print_twice, print_twice, print_twice);
    assert(data == 21);
}

/* What one thread reads from a stream's buffer, another has written before. */
static void produce(void) { data = 1, ungetc('a', stream); }
static void consume(void) {
    while (fgetc(stream) != 'a') usleep(1000);
    assert(data == 1);
}
static void buffered(void) {
    stream = fmemopen("", 1, "r");
    TOGETHER(produce, consume);
}

static void print_then_read(void) { puts("waited"), assert(data == 1); }
static void held_stdout(void) {
    pthread_t other;
    flockfile(stdout);
    pthread_create(&other, NULL, run_task, print_then_read);
    data = 1;
    funlockfile(stdout);
    pthread_join(other, NULL);
}

/* Registering a handler comes before its call. */
static void read_data(void) { sink = data; }
static void register_handlers(void) {
    data = 1;
    at_quick_exit(read_data);
    pthread_atfork(read_data, NULL, NULL);
}
static void start_registering(void) {
    pthread_t other;
    pthread_create(&other, NULL, run_task, register_handlers);
    pthread_detach(other);
    usleep(1000);
}
static void quick(void) { start_registering(), quick_exit(0); }
static void forks(void) {
    start_registering();
    if (fork() == 0) _exit(0);
}

/* The next owner of a robust mutex that processes share comes after the one that ended. */
static pthread_mutex_t *robust;
static void die_holding(void) { pthread_mutex_lock(robust), data = 1; }
static void repair(void) {
    while (pthread_mutex_lock(robust) != EOWNERDEAD) pthread_mutex_unlock(robust), usleep(1000);
    assert(data == 1);
}
static void dead_owner(void) {
    pthread_mutexattr_t attributes;
    robust = mmap(NULL, sizeof *robust, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(robust, &attributes);
    TOGETHER(die_holding, repair);
}

/* This one does race: printing orders nothing. */
static void write_then_print(void) { data = 1, puts("written"); }
static void print_and_read_late(void) { sleep(1), puts("reading"), sink = data; }
static void printing(void) { TOGETHER(write_then_print, print_and_read_late); }

int main(int argc, char **argv) {
    const struct {
        const char *name;
        task run;
    } parts[] = {{"loader", loader}, {"modules", modules}, {"cookie", cookie}, {"buffered", buffered},
                 {"stdout", held_stdout}, {"quick-exit", quick}, {"fork", forks}, {"dead-owner", dead_owner},
                 {"printing", printing}};
    plugin = argv[argc - 1];
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (!strcmp(parts[i].name, argv[1])) return parts[i].run(), 0;
    }
    return 2;
}
#endif
