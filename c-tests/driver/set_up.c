/* A set-up that leaves something in the kernel, and a run that uses it up. Every schedule must find it whole.
 * The set-up prints the processor's cycle count, so a search in which it ran once has one outcome. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

enum { LARGE = 1 << 20, BLOCKS = 16, BLOCK = 64 << 10 };

static int file, ends[2], poller, counter;
static char *large, *blocks[BLOCKS];
static pid_t pid;

static void open_file(void) {
    char magic[2];
    file = open("/bin/sh", O_RDONLY | O_CLOEXEC);
    assert(read(file, magic, 2) == 2);
}

static void use_file(void) {
    char rest[2];
    assert(fcntl(file, F_GETFD) == FD_CLOEXEC && !(fcntl(file, F_GETFL) & O_NONBLOCK));
    assert(read(file, rest, 2) == 2 && memcmp(rest, "LF", 2) == 0);
    assert(fcntl(file, F_SETFL, O_NONBLOCK) == 0 && close(file) == 0);
    assert(open("/dev/null", O_RDONLY) == file);
}

/* The file takes the number of a descriptor that the set-up had closed, and the pipe's are not the lowest. */
static void open_pipe(void) {
    int first = eventfd(0, 0), gap = open("/dev/null", O_RDONLY);
    assert(pipe(ends) == 0 && close(first) == 0);
    open_file();
    assert(file == first && close(gap) == 0);
}

static void use_pipe(void) {
    char bytes[4];
    assert(write(ends[1], "ab", 2) == 2 && close(ends[1]) == 0);
    assert(read(ends[0], bytes, 4) == 2 && read(ends[0], bytes, 4) == 0);
    use_file();
}

static void open_loop(void) {
    poller = epoll_create1(0), counter = eventfd(1, 0);
    assert(epoll_ctl(poller, EPOLL_CTL_ADD, counter, &(struct epoll_event){EPOLLIN | EPOLLET, {.u32 = 7}}) == 0);
    assert(eventfd_write(counter, 2) == 0);
}

static void use_loop(void) {
    struct epoll_event event;
    eventfd_t value;
    assert(epoll_wait(poller, &event, 1, 0) == 1 && event.data.u32 == 7);
    assert(eventfd_read(counter, &value) == 0 && value == 3);
    assert(epoll_ctl(poller, EPOLL_CTL_DEL, counter, NULL) == 0);
}

static void fill_heap(void) {
    assert(dlopen("libm.so.6", RTLD_NOW));
    large = memset(malloc(LARGE), 1, LARGE);
    for (int i = 0; i < BLOCKS; i++) blocks[i] = memset(malloc(BLOCK), 2, BLOCK);
}

static void use_heap(void) {
    assert(large[0] == 1 && large[LARGE / 2]++ == 1);
    for (int i = 0; i < BLOCKS; i++) assert(blocks[i][BLOCK - 1] == 2), free(blocks[i]);
    free(large);
    char *start = sbrk(0);
    for (int round = 0; round < 2; round++) {
        assert(sbrk(BLOCK) == start && start[BLOCK - 1]++ == 0);
        sbrk(-BLOCK);
    }
}

static struct sockaddr_in address = {.sin_family = AF_INET};

static void open_port(void) {
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    file = socket(AF_INET, SOCK_DGRAM, 0);
    assert(bind(file, (struct sockaddr *)&address, sizeof address) == 0);
    assert(getsockname(file, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
}

static void use_port(void) {
    assert(poll(&(struct pollfd){file, POLLIN, 0}, 1, 0) == 0);
    assert(sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, (struct sockaddr *)&address, sizeof address) == 1);
}

/* Only some schedules leave a byte, a count or a connection behind. */
static void open_queues(void) {
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    file = socket(AF_INET, SOCK_STREAM, 0), counter = eventfd(0, 0);
    assert(pipe(ends) == 0 && bind(file, (struct sockaddr *)&address, sizeof address) == 0 && listen(file, 4) == 0);
    assert(getsockname(file, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
}

static void use_queues(void) {
    assert(poll((struct pollfd[]){{file, POLLIN, 0}, {counter, POLLIN, 0}, {ends[0], POLLIN, 0}}, 3, 0) == 0);
    assert(connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof address) == 0);
    assert(write(ends[1], "x", 1) == 1 && eventfd_write(counter, 1) == 0);
    unsigned left = __rdtsc() / 128 % 4;
    assert(left == 1 || accept(file, NULL, NULL) >= 0);
    assert(left == 2 || read(ends[0], &(char){0}, 1) == 1);
    assert(left == 3 || eventfd_read(counter, &(eventfd_t){0}) == 0);
}

static void open_one_shot(void) {
    poller = epoll_create1(0), counter = eventfd(0, 0);
    assert(epoll_ctl(poller, EPOLL_CTL_ADD, counter, &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {0}}) == 0);
}

static void use_one_shot(void) {
    assert(eventfd_write(counter, 1) == 0 && epoll_wait(poller, &(struct epoll_event){0}, 1, 0) == 1);
    assert(eventfd_read(counter, &(eventfd_t){0}) == 0);
}

/* As Rust's runtime does with its signal stack. */
static void map_guarded(void) {
    large = mmap(NULL, 3 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(mprotect(large, 1 << 12, PROT_NONE) == 0);
}

static void unmap_guarded(void) {
    assert(large[1 << 12]++ == 0 && syscall(SYS_statx, 0, NULL, 0, 0, NULL) < 0 && errno == EFAULT);
    assert(munmap(large, 3 << 12) == 0 && open("/proc/self/cgroup", O_RDONLY) >= 0);
}

static void share_page(void) {
    large = mmap(NULL, 4096, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert(mprotect(large, 4096, PROT_READ | PROT_WRITE) == 0);
}

static void use_page(void) { assert(large[0]++ == 0); }

static void learn_pid(void) { pid = getpid(); }
static void use_pid(void) { assert(getpid() == pid); }

static void fork_with_pid(void) {
    int status;
    if (fork() == 0) _exit(getppid() != pid);
    assert(wait(&status) > 0 && status == 0);
}

static const struct {
    const char *name;
    void (*set_up)(void), (*use)(void);
} cases[] = {
    {"file", open_file, use_file}, {"pipe", open_pipe, use_pipe}, {"loop", open_loop, use_loop},
    {"heap", fill_heap, use_heap}, {"pid", learn_pid, use_pid},   {"fork", learn_pid, fork_with_pid},
    {"port", open_port, use_port}, {"page", share_page, use_page},
    {"queues", open_queues, use_queues}, {"one_shot", open_one_shot, use_one_shot},
    {"guard", map_guarded, unmap_guarded},
};

static void *nothing(void *arg) { return arg; }

int main(int argc, char **argv) {
    size_t chosen = 0;
    assert(argc == 2);
    while (strcmp(cases[chosen].name, argv[1]) != 0) chosen++;
    cases[chosen].set_up();
    printf("%llu\n", __rdtsc());
    pthread_t thread;
    pthread_create(&thread, NULL, nothing, NULL);
    pthread_join(thread, NULL);
    cases[chosen].use();
}
