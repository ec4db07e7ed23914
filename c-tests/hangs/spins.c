// Loops in uninstrumented code that wait for another thread. The argument names one.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static atomic_int flag, lock;
static volatile int guarded;
static volatile long count;
static char message[8];

static void plain(void) {
    while (!flag) {
    }
}

__attribute__((noinline)) static int is_set(void) { return flag; }

static void call(void) {
    while (!is_set()) sysconf(_SC_PAGESIZE);
}

static void backoff(void) {
    while (!flag)
        for (int i = 0; i < 20; i++) __builtin_ia32_pause();
}

static void exchange(void) {
    for (int expected = 1; !atomic_compare_exchange_strong(&flag, &expected, 2);) expected = 1;
}

// It must not be suspended with the lock in hand.
static void locking(void) {
    for (int seen = 0; !seen;) {
        while (atomic_exchange(&lock, 1)) {
        }
        seen = guarded;
        lock = 0;
    }
}

static void kernel(void) {
    struct stat status;
    while (!flag) stat("/", &status);
}

// What it waits for is read only inside libc.
static void comparing(void) {
    int (*volatile compare)(const char *, const char *) = strcmp;
    while (compare(message, "go") != 0) {
    }
}

static void endless(void) {
    while (flag != 7) {
    }
}

static void set(int number) { flag = number; }

static void alarmed(void) {
    signal(SIGALRM, set);
    alarm(100);
    while (flag != SIGALRM) {
    }
}

// Its end depends on a value that a call returns, and that is the same in all rounds but the last.
__attribute__((noinline)) static int is_done(void) { return count >= 300000000; }

static void computing(void) {
    while (!is_done()) count++;
}

static void *release(void *unused) {
    usleep(1000);
    while (atomic_exchange(&lock, 1)) {
    }
    guarded = 1;
    strcpy(message, "go");
    lock = 0;
    flag = 1;
    return unused;
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)(void);
    } loops[] = {{"plain", plain},     {"call", call},           {"backoff", backoff},   {"exchange", exchange},
                 {"locking", locking}, {"kernel", kernel},       {"comparing", comparing}, {"endless", endless},
                 {"alarmed", alarmed}, {"computing", computing}};
    if (argc > 1 && strcmp(argv[1], "alone") == 0) endless();
    pthread_t thread;
    pthread_create(&thread, NULL, release, NULL);
    for (size_t i = 0; argc > 1 && i < sizeof loops / sizeof *loops; i++) {
        if (strcmp(argv[1], loops[i].name) != 0) continue;
        loops[i].run();
        puts("done");
    }
    return pthread_join(thread, NULL);
}
