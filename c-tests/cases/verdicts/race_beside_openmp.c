// A data race between two pthreads is reported, although libgomp is loaded.
#include <pthread.h>
#ifdef _OPENMP
#include <omp.h>
#endif
int shared;
static void *writer(void *arg) { shared++; return arg; }
int main(void) {
#ifdef _OPENMP
    omp_get_max_threads();
#endif
    pthread_t a, b;
    pthread_create(&a, 0, writer, 0);
    pthread_create(&b, 0, writer, 0);
    pthread_join(a, 0);
    pthread_join(b, 0);
}
