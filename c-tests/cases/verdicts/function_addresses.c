// A function of glibc has one address, whenever and however the program asks for it.
#include "check.h"

#include <dlfcn.h>

typedef int Compare(const char *, const char *);
static Compare *volatile initialised = strcmp, *volatile constructed;

__attribute__((constructor)) static void construct(void) { constructed = strcmp; }

static void *compare(void *unused) {
    assert(initialised == strcmp && constructed == strcmp && dlsym(RTLD_DEFAULT, "strcmp") == strcmp);
    return unused;
}

int main(void) { pthread_join(start(compare, compare(NULL)), NULL); }
