// Waits in a call that Unthread does not schedule, for a thread that has yet to run.
#define _GNU_SOURCE
#include <linux/aio_abi.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *finish(void *unused) {
    usleep(1000);
    exit(0);
    return unused;
}

int main(void) {
    aio_context_t context = 0;
    struct io_event event;
    pthread_t thread;
    if (syscall(SYS_io_setup, 1, &context) != 0) return 1;
    pthread_create(&thread, NULL, finish, NULL);
    return syscall(SYS_io_getevents, context, 1, 1, &event, NULL) < 0 ? 2 : 3;
}
