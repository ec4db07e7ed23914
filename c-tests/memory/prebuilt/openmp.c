/* libgomp synchronises with atomics that no instrumentation sees. */
#include <assert.h>

int cells[8], inside;

int main(void) {
    long sum = 0;
#pragma omp parallel num_threads(3)
    {
#pragma omp for
        for (int i = 0; i < 8; i++) cells[i] = i;
#pragma omp for reduction(+ : sum)
        for (int i = 0; i < 8; i++) sum += cells[7 - i];
#ifdef FIXED
#pragma omp critical
#endif
        inside++;
    }
    assert(sum == 28 && inside == 3);
}
