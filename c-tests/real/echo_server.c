/* A thread for each connection, and clients that send each request in two small pieces. */
#include "../io/io.h"

enum { CLIENTS = 4, ROUNDS = 5 };
static struct sockaddr_in address;

static void *echo(void *connection) {
    int fd = (intptr_t)connection;
    char bytes[64];
    for (ssize_t got; (got = recv(fd, bytes, sizeof bytes, 0));) RETURNS(got, send(fd, bytes, got, 0));
    OK(close(fd));
    return NULL;
}

static void *serve(void *listener) {
    pthread_t threads[CLIENTS];
    int count = 0;
    for (intptr_t fd; (fd = accept(*(int *)listener, NULL, NULL)) >= 0;) threads[count++] = spawn(echo, (void *)fd);
    for (int i = 0; i < count; i++) join(threads[i]);
    printf("served %d\n", count);
    return NULL;
}

static void *ask(void *letter) {
    int fd = connected_to(&address);
    char reply[2];
    for (int round = 0; round < ROUNDS; round++) {
        put(fd, *(char *)letter);
        put(fd, round);
        RETURNS(2, recv(fd, reply, 2, MSG_WAITALL));
        assert(reply[0] == *(char *)letter && reply[1] == round);
    }
    OK(shutdown(fd, SHUT_WR));
    RETURNS(0, read(fd, reply, 1));
    OK(close(fd));
    return NULL;
}

int main(void) {
    int listener = on_loopback(SOCK_STREAM, &address);
    OK(listen(listener, CLIENTS));
    pthread_t server = spawn(serve, &listener);
    for_each_letter("abcd", ask);
    OK(shutdown(listener, SHUT_RDWR));
    join(server);
}
