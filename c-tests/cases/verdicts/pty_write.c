// A blocking write to a terminal waits for its reader.
#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>
#include <unistd.h>
#include <pty.h>
static int master, slave;
static char text[1 << 18];
static void *drain(void *arg) {
    char part[4096];
    for (long left = sizeof text; left > 0;) left -= read(master, part, sizeof part);
    return arg;
}
int main(void) {
    pthread_t thread;
    if (openpty(&master, &slave, NULL, NULL, NULL)) return 2;
    memset(text, 'x', sizeof text);
    pthread_create(&thread, NULL, drain, NULL);
    long written = write(slave, text, sizeof text);
    pthread_join(thread, NULL);
    return written != sizeof text;
}
