// A thread copies a file byte by byte, and checks a cancel flag in each round. The progress of the loop is inside
// libc, in the FILE, so the loop works and is no livelock.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
atomic_int cancel;
static void *copy(void *arg) {
    char **argv = arg;
    FILE *in = fopen(argv[1], "r"), *out = fopen(argv[2], "w");
    int c;
    while (!cancel && (c = fgetc(in)) != EOF) fputc(c, out);
    fclose(in), fclose(out);
    return 0;
}
int main(int argc, char **argv) {
    if (argc != 3) return 2;
    pthread_t t;
    pthread_create(&t, 0, copy, argv);
    pthread_join(t, 0);
}
