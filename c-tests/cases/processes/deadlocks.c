// Processes that wait for each other for ever. The argument says through what.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *mode;
static struct {
    pthread_mutex_t locks[2];
    sem_t ready[2];
} *shared;

static int is(const char *name) { return strcmp(mode, name) == 0; }

static void take(int which) {
    if (is("flock")) assert(flock(open(which ? "b" : "a", O_CREAT | O_RDWR, 0600), LOCK_EX) == 0);
    else pthread_mutex_lock(&shared->locks[which]);
}

static void take_both(int first) {
    take(first);
    // Otherwise only some schedules deadlock.
    if (is("orphans")) sem_post(&shared->ready[first]), sem_wait(&shared->ready[!first]);
    take(!first);
    if (!is("flock")) pthread_mutex_unlock(&shared->locks[0]), pthread_mutex_unlock(&shared->locks[1]);
    _exit(0);
}

static void read_before_writing(void) {
    char byte;
    int ends[2];
    if (is("tcp")) {
        struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(4000), .sin_addr = {htonl(INADDR_LOOPBACK)}};
        int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
        assert(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
        if (fork() == 0) assert(connect(fd, (void *)&address, sizeof address) == 0);
        else fd = accept(listener, NULL, NULL);
        _exit(read(fd, &byte, 1) != 1);
    }
    // The child keeps the end whose closing it waits for.
    assert(pipe(ends) == 0);
    if (fork() == 0) {
        dup2(ends[0], 0);
        if (is("exec")) execlp("cat", "cat", (char *)NULL);
        _exit(read(0, &byte, 1) != 0);
    }
    close(ends[1]);
}

int main(int argc, char **argv) {
    mode = argv[argc - 1];
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    for (int i = 0; i < 2; i++) pthread_mutex_init(&shared->locks[i], &attributes), sem_init(&shared->ready[i], 1, 0);
    if (is("pipe") || is("exec") || is("tcp")) {
        read_before_writing();
    } else if (is("fifo")) {
        assert(mkfifo("a", 0600) == 0 && mkfifo("b", 0600) == 0);
        _exit(open(fork() ? "a" : "b", O_RDONLY) < 0);
    } else if (is("semaphore")) {
        if (fork() == 0) _exit(sem_wait(&shared->ready[0]));
    } else if (is("unlock")) {
        take(0);
        if (fork() == 0) _exit(pthread_mutex_unlock(&shared->locks[0]));
    } else {
        for (int i = 0; i < 2; i++)
            if (fork() == 0) take_both(i);
    }
    while (!is("orphans") && wait(NULL) > 0) {}
}
