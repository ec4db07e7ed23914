/* libgomp makes its futex calls inline, and spins before them. */
#include <stdio.h>

static long fibonacci(int n) {
    long a, b;
    if (n < 2) return n;
#pragma omp task shared(a)
    a = fibonacci(n - 1);
#pragma omp task shared(b)
    b = fibonacci(n - 2);
#pragma omp taskwait
    return a + b;
}

int main(void) {
    long reduced = 0, guarded = 0, recursive = 0;
#pragma omp parallel num_threads(4)
    {
#pragma omp for schedule(dynamic) reduction(+ : reduced)
        for (int i = 0; i < 100; i++) {
            reduced += i;
#pragma omp critical
            guarded += i * i;
        }
#pragma omp single
        recursive = fibonacci(10);
    }
#pragma omp parallel for ordered schedule(static, 1) num_threads(4)
    for (int i = 0; i < 8; i++) {
#pragma omp ordered
        printf("%d ", i);
    }
    printf("%ld %ld %ld\n", reduced, guarded, recursive);
}
