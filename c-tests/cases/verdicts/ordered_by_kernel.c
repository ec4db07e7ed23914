// ordered_by_kernel NAME: the kernel or a cancellation orders the accesses to `data`. With "unordered" nothing does.
#include "check.h"

#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

static int data, ends[2];
static const char *name;
static char folder[] = "/tmp/orderedXXXXXX", path[64];

static int is(const char *wanted) { return !strcmp(name, wanted); }

static void clean_up(void *unused) { data += !unused; }

static void *hand_over(void *unused) {
    if (is("cancel")) {
        pthread_cleanup_push(clean_up, NULL);
        pause();
        pthread_cleanup_pop(0);
    }
    data++;
    if (is("access") || is("inotify")) assert(mkdir(path, 0700) == 0);
    if (is("unordered")) assert(access(folder, F_OK) == 0);
    if (is("fionread")) assert(write(ends[1], "", 1) == 1);
    if (is("child") && fork() == 0) _exit(write(ends[1], "", 1) != 1);
    return unused;
}

int main(int argc, char **argv) {
    assert(argc == 2 && pipe(ends) == 0 && mkdtemp(folder));
    name = argv[1];
    snprintf(path, sizeof path, "%s/ready", folder);
    int events = is("inotify") ? inotify_init() : ends[0], queued = 0;
    assert(!is("inotify") || inotify_add_watch(events, folder, IN_CREATE) >= 0);
    pthread_t thread = start(hand_over, NULL);
    char event[256];
    while (is("access") && access(path, F_OK) != 0) usleep(100);
    while (is("fionread") && ioctl(ends[0], FIONREAD, &queued) == 0 && !queued) usleep(100);
    if (is("unordered")) usleep(100000), assert(access(folder, F_OK) == 0);
    if (is("inotify") || is("child")) assert(read(events, event, sizeof event) > 0);
    data++;
    if (is("cancel")) pthread_cancel(thread);
    pthread_join(thread, NULL);
    wait(NULL), rmdir(path), rmdir(folder);
    assert(data == 2);
}
