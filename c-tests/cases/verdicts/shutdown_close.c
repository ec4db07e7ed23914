// close(2), NOTES: closing a listener does not wake a thread in accept (shutdown does).
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <sys/socket.h>
static int listener;
static atomic_int returned;
static void *server(void *arg) {
    accept(listener, NULL, NULL);
    returned = 1;
    return arg;
}
int main(void) {
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    listener = socket(AF_INET, SOCK_STREAM, 0);
    bind(listener, (void *)&at, sizeof at);
    listen(listener, 1);
    pthread_t thread;
    pthread_create(&thread, NULL, server, NULL);
    sleep(1);
    close(listener);
    sleep(1);
    puts(returned ? "close woke accept" : "accept is still blocked");
    return returned;
}
