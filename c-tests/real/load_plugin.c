/* Threads that exist already load the library argv[1], and each finds its own fresh variables there. */
#include "../test.h"

#include <dlfcn.h>

static const char *path;

static void *use_plugin(void *arg) {
    for (int round = 0; round < 2; round++) {
        void *plugin = dlopen(path, RTLD_NOW);
        if (!plugin) puts(dlerror());
        assert(plugin);
        int (*next)(void) = (int (*)(void))dlsym(plugin, "next");
        int first = next();
        /* The library stays loaded between rounds if another thread holds it. */
        assert(first == 7 || (round && first == 9));
        sched_yield();
        RETURNS(first + 1, next());
        OK(dlclose(plugin));
    }
    return arg;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    path = argv[1];
    for_each_letter("abc", use_plugin);
    for_each_letter("de", use_plugin);
}
