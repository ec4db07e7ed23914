/* Prints inputs that differ between native runs: the count of processors first. */
#include "../test.h"

#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

static void *print_identity(void *arg) {
    RETURNS(gettid(), syscall(SYS_gettid));
    printf("%d %d %lx %p %p\n", gettid(), sched_getcpu(), pthread_self(), (void *)&arg, malloc(1));
    return arg;
}

int main(void) {
    cpu_set_t set;
    OK(sched_getaffinity(0, sizeof set, &set));
    printf("%ld %d %d\n", sysconf(_SC_NPROCESSORS_ONLN), get_nprocs(), CPU_COUNT(&set));
    unsigned long words[3];
    RETURNS(8, getrandom(&words[0], 8, 0));
    RETURNS(8, syscall(SYS_getrandom, &words[1], 8, 0));
    OK(getentropy(&words[2], 8));
    assert(words[0] != words[1] && words[1] != words[2]);
    printf("%lx %lx %lx %ld\n", words[0], words[1], words[2], time(NULL));
    printf("%p %p\n", (void *)main, mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    RETURNS(getpid(), gettid());
    join(spawn(print_identity, NULL));
}
