/* Every run has the settings that the set-up has made, and not those of the run before. */
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static int reported_id(void) {
    int id;
    FILE *status = fopen("/proc/self/stat", "r");
    assert(status != NULL && fscanf(status, "%d", &id) == 1 && fclose(status) == 0);
    return id;
}

static void *work(void *unused) {
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(msync(page, 4096, MS_SYNC) == 0 && munlock(page, 4096) == 0);
    assert(umask(077) == 027);
    return unused;
}

int main(void) {
    struct rlimit descriptors, core = {0, 0};
    assert(getrlimit(RLIMIT_NOFILE, &descriptors) == 0 && setrlimit(RLIMIT_NOFILE, &descriptors) == 0);
    assert(setrlimit(RLIMIT_CORE, &core) == 0 && prctl(PR_SET_TIMERSLACK, 1234) == 0);
    umask(027);
    int id = reported_id();

    pthread_t other;
    assert(pthread_create(&other, NULL, work, NULL) == 0 && pthread_join(other, NULL) == 0);
    assert(id == getpid() && getrlimit(RLIMIT_CORE, &core) == 0 && core.rlim_max == 0);
    return 0;
}
