/* Only names that start with _Z are mangled (Itanium C++ ABI, 5.1.2), so `f` is not `float`. It has a race on purpose. */
#include <pthread.h>

int x;

void *f(void *arg) {
    x++;
    return arg;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, f, NULL);
    x++;
    return pthread_join(thread, NULL);
}
