/* stdio blocks inside glibc, where there is no symbol to replace, and holds the stream's lock meanwhile. */
#include "io.h"

enum { LINES = 20000 };
static FILE *in, *out;
static _Atomic long sum;

static void *add_lines(void *arg) {
    char line[32];
    while (fgets(line, sizeof line, in)) sum += atol(line);
    return arg;
}

int main(void) {
    int ends[2];
    OK(pipe(ends));
    in = fdopen(ends[0], "r");
    out = fdopen(ends[1], "w");
    pthread_t a = spawn(add_lines, NULL), b = spawn(add_lines, NULL);
    for (int i = 1; i <= LINES; i++) fprintf(out, "%d\n", i);
    OK(fclose(out));
    join(a);
    join(b);
    RETURNS((long)LINES * (LINES + 1) / 2, sum);
}
