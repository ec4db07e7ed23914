/* Threads lock files that were opened before the first choice, and the run ends with one of them locked. */
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

static int first, second;

static void *lock_and_close(void *unused) {
    assert(flock(first, LOCK_EX | LOCK_NB) == 0 && close(first) == 0);
    return unused;
}

static void *idle(void *unused) { return unused; }

int main(int argc, char **argv) {
    assert(argc == 2);
    first = open("lock", O_RDWR | O_CREAT, 0600);
    second = open("lock", O_RDONLY);
    int copy = strcmp(argv[1], "dup") == 0 ? dup(second) : second;
    assert(write(first, "ab", 2) == 2);

    pthread_t other;
    assert(pthread_create(&other, NULL, idle, NULL) == 0 && pthread_join(other, NULL) == 0);
    if (strcmp(argv[1], "fork") == 0) {
        if (fork() == 0) _exit(0);
        wait(NULL);
    }
    assert(pthread_create(&other, NULL, lock_and_close, NULL) == 0 && pthread_join(other, NULL) == 0);
    char letter;
    assert(flock(second, LOCK_EX | LOCK_NB) == 0 && read(second, &letter, 1) == 1);
    assert(read(copy, &letter, 1) == 1 && letter == 'b');
    return 0;
}
