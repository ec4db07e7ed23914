// random(4), read(2): a read of /dev/urandom or /dev/zero is cut short only by a signal handler. The program
// has none.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static char bytes[1 << 20];
static void *idle(void *arg) { return arg; }
int main(int argc, char **argv) {
    pthread_t thread;
    if (argc < 3) pthread_create(&thread, NULL, idle, NULL), pthread_join(thread, NULL);
    int fd = open(argc > 1 ? argv[1] : "/dev/urandom", O_RDONLY), cut = 0;
    for (int round = 0; round < 30; round++) cut += read(fd, bytes, sizeof bytes) != sizeof bytes;
    printf("%d of 30 reads were cut short\n", cut);
    return cut != 0;
}
