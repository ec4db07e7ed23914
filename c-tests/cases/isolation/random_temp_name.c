/* Makes a scratch folder with a random name, as is usual, so that parallel runs do not meet. Every run gets the same
 * random bytes, and must still find the name free. With an argument it does not clean up. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static void *worker(void *arg) { return arg; }

int main(int argc, char **argv) {
    unsigned long bits;
    char name[40];
    assert(getrandom(&bits, sizeof bits, 0) == sizeof bits && argv);
    sprintf(name, "tmp-%lx", bits);
    assert(mkdir(name, 0700) == 0);
    pthread_t t;
    pthread_create(&t, 0, worker, 0), pthread_join(t, 0);
    if (argc < 2) rmdir(name);
}
