/* One thread of a child reads commands while another writes a stream, so both wake at once. The parent must see the data. */
#include <assert.h>
#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int commands[2], stream[2];
static char data[200000];

static void *send_data(void *unused) {
    assert(write(stream[1], data, sizeof data) == sizeof data);
    return unused;
}

int main(void) {
    assert(pipe(commands) == 0 && pipe(stream) == 0);
    if (fork() == 0) {
        pthread_t sender;
        close(commands[1]);
        pthread_create(&sender, NULL, send_data, NULL);
        while (read(commands[0], &(char){0}, 1) == 1) {}
        _exit(pthread_join(sender, NULL));
    }
    for (size_t received = 0; received < sizeof data;) {
        time_t before = time(NULL);
        assert(poll(&(struct pollfd){stream[0], POLLIN, 0}, 1, 5000) == 1 && time(NULL) - before < 4);
        received += read(stream[0], data, sizeof data);
        assert(write(commands[1], "a", 1) == 1);
    }
    close(commands[1]);
    wait(NULL);
}
