/* A library that gets its thread functions from dlsym, as allocators and language runtimes do. */
#include "../test.h"

#include <dlfcn.h>

static void *print(void *letter) {
    putchar(*(char *)letter);
    return NULL;
}

void start_and_join(void) {
    __typeof__(&pthread_create) create = dlsym(RTLD_NEXT, "pthread_create");
    __typeof__(&pthread_join) await = dlsym(dlopen("libpthread.so.0", RTLD_NOW), "pthread_join");
    assert(!dlsym(RTLD_NEXT, "pthread_nothing") && dlerror());
    pthread_t a, b;
    OK(create(&a, NULL, print, "a"));
    OK(create(&b, NULL, print, "b"));
    OK(await(a, NULL));
    OK(await(b, NULL));
}
