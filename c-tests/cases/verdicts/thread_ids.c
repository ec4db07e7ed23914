// Every call that takes a thread id accepts ours, each thread has its own niceness, and /proc shows the threads.
#include "check.h"
#include <dirent.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>

static atomic_int tid;
static sem_t go;
static int first_nice;

static void *child(void *arg) {
    char name[16];
    pthread_getname_np(pthread_self(), name, sizeof name);
    assert(getpriority(PRIO_PROCESS, 0) == 19 && !strcmp(name, "written"));
    return arg;
}

static void *worker(void *arg) {
    char link[64] = "", expected[64];
    assert(readlink("/proc/thread-self", link, sizeof link - 1) > 0);
    snprintf(expected, sizeof expected, "%d/task/%d", getpid(), gettid());
    assert(!strcmp(link, expected) && atoi(contents("/proc/thread-self/stat")) == gettid());
    tid = gettid();
    sem_wait(&go);
    pthread_join(start(child, NULL), NULL);
    return arg;
}

static void check_calls(void) {
    struct { uint32_t size, policy; uint64_t flags; int32_t nice; uint32_t priority; uint64_t times[3]; } attributes;
    assert(syscall(SYS_sched_getattr, tid, &attributes, sizeof attributes, 0) == 0 && attributes.nice == first_nice);
    attributes.policy = SCHED_BATCH, attributes.nice = 19;
    assert(syscall(SYS_sched_setattr, tid, &attributes, 0) == 0);
    assert(sched_getscheduler(tid) == SCHED_BATCH && sched_getscheduler(0) != SCHED_BATCH);
    assert(getpriority(PRIO_PROCESS, tid) == 19 && getpriority(PRIO_PROCESS, 0) == first_nice);
    FAILS(syscall(SYS_sched_getattr, tid, &attributes, 8, 0), EINVAL);
    FAILS(syscall(SYS_sched_getparam, tid, NULL), EINVAL);

    const int idle = 3 << 13;
    assert(syscall(SYS_ioprio_set, 1, tid, idle) == 0);
    assert(syscall(SYS_ioprio_get, 1, tid) == idle && syscall(SYS_ioprio_get, 1, 0) != idle);

    struct timespec slice;
    struct rlimit limit;
    assert(sched_rr_get_interval(tid, &slice) == 0 && prlimit(tid, RLIMIT_NOFILE, NULL, &limit) == 0);
    assert(getpgid(tid) == getpgid(0) && getsid(tid) == getsid(0) && kill(tid, 0) == 0);

    uint32_t header[] = {0x20080522, tid}, capabilities[6];
    assert(syscall(SYS_capget, header, capabilities) == 0);
    assert(fcntl(open("/dev/null", O_RDONLY), F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) == 0);
}

static int count_threads(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/task");
    while (readdir(folder)) {}
    rewinddir(folder);
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.') continue;
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "%s/comm", entry->d_name);
        int fd = openat(dirfd(folder), path, O_RDONLY);
        assert(read(fd, name, sizeof name) > 0 && read(fd, path, 1) == 0 && close(fd) == 0);
        assert(!strcmp(name, atoi(entry->d_name) == tid ? "written\n" : "second\n"));
        count++;
    }
    closedir(folder);
    return count;
}

int main(void) {
    char path[64];
    struct stat status;
    first_nice = getpriority(PRIO_PROCESS, 0);
    sem_init(&go, 0, 0);
    pthread_setname_np(pthread_self(), "first");
    pthread_t thread = start(worker, NULL);
    pthread_setname_np(pthread_self(), "second");
    await_blocked(&tid);
    check_calls();

    snprintf(path, sizeof path, "/proc/%d/task/%d/comm", getpid(), tid);
    assert(!strcmp(contents(path), "first\n"));
    assert(write(open(path, O_WRONLY), "written", 7) == 7);
    assert(count_threads() == 2 && stat("/proc/self/task", &status) == 0 && status.st_nlink == 4);
    assert(strstr(contents("/proc/self/status"), "\nThreads:\t2\n"));
    snprintf(path, sizeof path, "/proc/%d/status", tid);
    assert(strstr(contents(path), "Name:\twritten\n"));

    sem_post(&go);
    pthread_join(thread, NULL);
    while (access(path, F_OK) == 0) usleep(1000);
    FAILS(sched_getscheduler(tid), ESRCH);
}
