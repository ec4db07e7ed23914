/* A call of libc uses exactly so many bytes of a buffer, which starts as "12 bc".
 * With no argument, another thread touches what each call leaves alone. With a call's number, it touches the last
 * byte that the call uses. With "count", the program prints the number of calls. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#include "together.h"

static char text[1024] __attribute__((aligned(16)));
static void *const any = text;
static FILE *input, *output;
static int ends[2];
static volatile size_t three = 3;

static int print_list(const char *format, ...) {
    va_list list;
    va_start(list, format);
    int length = vsnprintf(text, 100, format, list);
    va_end(list);
    return length;
}

static int compare(const void *left, const void *right) { return *(const char *)left - *(const char *)right; }

static int formats_numbers(void) {
    char expected[2048];
    snprintf(expected, sizeof expected, "%d %.1f %.1Lf %d %d %d %d %s", 1, 2.5, 3.5L, 4, 5, 6, 7, text);
    assert(!strcmp(expected, "1 2.5 3.5 4 5 6 7 12 bc"));
    return 0;
}

/* gcc copies a constant in line when the call is fortified. */
#ifdef _FORTIFY_SOURCE
#define THREE_LETTERS "ab%d", (int)three
#else
#define THREE_LETTERS "abc"
#endif

#define CALLS(READS, WRITES)                                                          \
    READS(6, puts(text))                                                              \
    READS(6, fputs(text, output))                                                     \
    READS(4, fwrite(text, 2, 2, output))                                              \
    READS(6, printf("%d %s", 1, text))                                                \
    READS(2, fprintf(output, "%*d %.*s", 3, 1, 2, text))                              \
    READS(6, formats_numbers())                                                       \
    WRITES(2, fprintf(output, "%f%hn", 1.0, (short *)any))                            \
    WRITES(4, sprintf(text, "%d", 120 + (int)three))                                  \
    WRITES(4, sprintf(text, THREE_LETTERS))                                           \
    WRITES(3, snprintf(text, three, "%d", 12345))                                     \
    WRITES(5, print_list("%.2f", 1.25))                                               \
    WRITES(8, asprintf(any, "%d", 1))                                                 \
    WRITES(6, fread(text, 2, three, input))                                           \
    WRITES(7, (long)fgets(text, 100, input))                                          \
    WRITES(7, getline(&(char *){text}, &(size_t){100}, input))                        \
    WRITES(6, fscanf(input, "%s", text))                                              \
    READS(6, sscanf(text, "%d", &(int){0}))                                           \
    WRITES(4, sscanf("1 2 x", "%*d %d %d", (int *)any, (int *)any + 1))               \
    READS(4, strcasecmp(text, "12 Xc"))                                               \
    READS(4, (long)strstr(text, "bc"))                                                \
    READS(3, strspn(text, "0123"))                                                    \
    READS(2, strtoimax(text, &(char *){0}, 10))                                       \
    WRITES(3, (long)stpncpy(text, "a", three))                                        \
    WRITES(3, (qsort(text, three, 1, compare), 0))                                    \
    READS(12, wcslen(any))                                                            \
    WRITES(2, wcstombs(text, L"ab", 100))                                             \
    READS(6, access(text, F_OK))                                                      \
    WRITES(sizeof(struct stat), stat("/", any))                                       \
    WRITES(2, (long)getcwd(text, 100))                                                \
    WRITES(sizeof(struct utsname), uname(any))                                        \
    WRITES(8, time(any))                                                              \
    WRITES(16, clock_gettime(CLOCK_MONOTONIC, any))                                   \
    WRITES(sizeof(struct tm), (long)gmtime_r(&(time_t){0}, any))                      \
    WRITES(4, (long)frexp(three, any))                                                \
    WRITES(4, rand_r(any))                                                            \
    WRITES(8, sigemptyset(any))                                                       \
    WRITES(8, (long)inet_ntop(AF_INET, &(uint32_t){0}, text, 100))                    \
    READS(3, write(ends[1], text, three))                                             \
    WRITES(3, read(ends[0], text, three))                                             \
    WRITES(3, readv(ends[0], &(struct iovec){text, three}, 1))                        \
    WRITES(8, pipe(any))

#define CASE(size, call, is_write)                          \
    if (number == count++) {                                \
        if (makes_call) sink = (long)(call);                \
        else touch(size, is_write);                         \
    }
#define READS(size, call) CASE(size, call, 0)
#define WRITES(size, call) CASE(size, call, 1)

static int number, races;

static void touch(size_t size, int is_write) {
    volatile char *bytes = text;
    if (races && !is_write) bytes[size - 1] = "12 bc\0\0\0\0\0\0"[size - 1];
    else if (races || !is_write) sink = bytes[size - 1];
    if (!races) bytes[size] = size < 5 ? "12 bc"[size] : 0;
}

static int act(int makes_call) {
    int count = 0;
    CALLS(READS, WRITES)
    return count;
}

static void make_call(void) { act(1); }
static void touch_buffer(void) { act(0); }

static void try_call(void) {
    memset(text, 0, sizeof text);
    strcpy(text, "12 bc");
    rewind(input);
    TOGETHER(make_call, touch_buffer);
}

int main(int argc, char **argv) {
    static char lines[] = "first\nsecond\n";
    input = fmemopen(lines, sizeof lines, "r");
    output = fopen("/dev/null", "w");
    assert(!chdir("/") && !socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && write(ends[1], lines, 14) == 14);
    assert(access((char *)three, F_OK) == -1);
    number = -1;
    int count = act(0);
    if (argc == 1) {
        for (number = 0; number < count; number++) try_call();
    } else if (!strcmp(argv[1], "count")) {
        printf("%d\n", count);
    } else {
        number = atoi(argv[1]), races = 1;
        try_call();
    }
}
