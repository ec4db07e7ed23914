// Threads that take no steps, and have to be stopped or left alone. The argument names one. Each prints how far it came.
#include "../test.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <x86intrin.h>

static atomic_int stop, lock;
static volatile long rounds;

static void *count(void *unused) {
    while (!stop) rounds++;
    return unused;
}

// Only a vector register changes.
static void *sum(void *unused) {
    double total = 0;
    while (!stop) total += 1;
    rounds = (long)total;
    return unused;
}

// Only libc's memory changes.
static void *draw(void *unused) {
    while (rand() % 300000 != 7) {
    }
    rounds = 1;
    return unused;
}

// Nothing changes but the processor's own clock.
static void *wait_for_cycles(void *unused) {
    for (unsigned long long start = __rdtsc(); __rdtsc() - start < 20000000;)
        __asm__ volatile("xor %%eax, %%eax; xor %%edx, %%edx" ::: "rax", "rdx");
    rounds = 1;
    return unused;
}

// Nearly every round begins with the lock in hand.
static void *hog(void *unused) {
    while (!stop) {
        while (atomic_exchange(&lock, 1)) {
        }
        for (int i = 0; i < 6; i++) rounds++;
        lock = 0;
    }
    return unused;
}

// There is no loop, and 2^60 calls would never end.
__attribute__((noinline, optimize("no-optimize-sibling-calls"))) static void descend(int depth) {
    rounds++;
    if (depth == 0 || stop) return;
    descend(depth - 1);
    descend(depth - 1);
}

static void *recurse(void *unused) {
    descend(60);
    return unused;
}

// A round is 1,000 instructions.
static void *stride(void *unused) {
    while (!stop) {
        __asm__ volatile(".rept 1000; inc %%eax; .endr" ::: "rax", "cc");
        rounds++;
    }
    return unused;
}

static void ring(int number) { stop = number; }

int main(int argc, char **argv) {
    assert(argc == 2);
    if (strcmp(argv[1], "timer") == 0 || strcmp(argv[1], "spin") == 0) {
        signal(SIGVTALRM, ring);
        OK(setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 10000}, NULL));
        if (strcmp(argv[1], "timer") == 0) count(NULL);
        while (!stop) {
        }
        rounds++;
    } else if (strcmp(argv[1], "draw") == 0) {
        join(spawn(draw, NULL));
    } else if (strcmp(argv[1], "cycles") == 0) {
        join(spawn(wait_for_cycles, NULL));
    } else {
        void *(*work)(void *) = count;
        if (strcmp(argv[1], "sum") == 0) work = sum;
        if (strcmp(argv[1], "hog") == 0) work = hog;
        if (strcmp(argv[1], "recurse") == 0) work = recurse;
        if (strcmp(argv[1], "stride") == 0) work = stride;
        pthread_t worker = spawn(work, NULL);
        usleep(2000);
        while (atomic_exchange(&lock, 1)) {
        }
        stop = 1;
        lock = 0;
        join(worker);
    }
    printf("%ld\n", rounds);
}
