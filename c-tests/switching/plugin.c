/* With -DPLUGIN a library with a lost update. Otherwise a program that loads it twice, once it has had threads. */
#include <dlfcn.h>

#include "threads.h"

#ifdef NEW_NAMESPACE
#define dlopen(path, flags) dlmopen(LM_ID_NEWLM, path, flags)
#endif

#ifdef PLUGIN
int count;

void *increment(void *unused) {
    count++;
    return unused;
}
#else
static void *nothing(void *unused) {
    return unused;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    together(nothing, nothing, NULL);
    dlclose(dlopen(argv[1], RTLD_NOW));
    void *plugin = dlopen(argv[1], RTLD_NOW), *(*increment)(void *) = dlsym(plugin, "increment");
    together(increment, increment, NULL);
    assert(*(int *)dlsym(plugin, "count") == 2);
}
#endif
