// bound_past_us dlvsym|LIBRARY: a lock excludes others however its function was found. With -DLIBRARY, that library.
#include "check.h"

#include <dlfcn.h>

#ifdef LIBRARY
int lock(pthread_mutex_t *mutex) { return pthread_mutex_lock(mutex); }
int unlock(pthread_mutex_t *mutex) { return pthread_mutex_unlock(mutex); }
#else
typedef int (*operation)(pthread_mutex_t *);
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile int count;

static void *increment(void *operations) {
    ((operation *)operations)[0](&mutex);
    int seen = count;
    sched_yield();
    count = seen + 1;
    ((operation *)operations)[1](&mutex);
    return NULL;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    operation usual[] = {pthread_mutex_lock, pthread_mutex_unlock}, found[2];
    void *library = strcmp(argv[1], "dlvsym") ? dlopen(argv[1], RTLD_LAZY | RTLD_DEEPBIND) : NULL;
    found[0] = library ? dlsym(library, "lock") : dlvsym(RTLD_NEXT, "pthread_mutex_lock", "GLIBC_2.2.5");
    found[1] = library ? dlsym(library, "unlock") : dlvsym(RTLD_NEXT, "pthread_mutex_unlock", "GLIBC_2.2.5");
    assert((library || !strcmp(argv[1], "dlvsym")) && dlvsym(RTLD_DEFAULT, "puts", "GLIBC_2.2.5") && !dlvsym(RTLD_DEFAULT, "puts", "NONE"));
    pthread_t other = start(increment, found);
    increment(usual);
    pthread_join(other, NULL);
    assert(count == 2);
}
#endif
