// recv(2): MSG_WAITALL waits for the full count; on TCP also with MSG_PEEK.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <netinet/in.h>
#include <sys/socket.h>
static int sender;
static void *late_half(void *arg) {
    usleep(300000);
    send(sender, "cd", 2, 0);
    return arg;
}
int main(void) {
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof at;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    bind(listener, (void *)&at, size);
    listen(listener, 1);
    getsockname(listener, (void *)&at, &size);
    connect(sender = socket(AF_INET, SOCK_STREAM, 0), (void *)&at, size);
    int receiver = accept(listener, NULL, NULL);
    send(sender, "ab", 2, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, late_half, NULL);
    char header[4];
    int got = recv(receiver, header, 4, MSG_PEEK | MSG_WAITALL);
    pthread_join(thread, NULL);
    printf("peeked %d of 4\n", got);
    return got != 4;
}
