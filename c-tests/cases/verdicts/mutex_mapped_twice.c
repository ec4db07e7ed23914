/* Correct. Two clients in one process each map the same control file, and so see one process-shared
 * mutex at two addresses. It guards an ordinary variable. */
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CLIENTS = 2, COMMITS = 3, SIZE = 4096 };
static int version;

static void *client(void *view) {
    for (int i = 0; i < COMMITS; i++) {
        pthread_mutex_lock(view);
        version++;
        pthread_mutex_unlock(view);
    }
    return NULL;
}

int main(void) {
    char dir[4096], path[4200];
    snprintf(dir, sizeof dir, "%s/caseXXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (!mkdtemp(dir)) return 0;
    snprintf(path, sizeof path, "%s/control", dir);
    int fd = open(path, O_CREAT | O_RDWR, 0600);
    unlink(path);
    rmdir(dir);
    if (fd < 0 || ftruncate(fd, SIZE)) return 0;
    pthread_mutex_t *views[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        if ((views[i] = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED) return 0;
    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    if (pthread_mutex_init(views[0], &shared)) return 0;
    pthread_t threads[CLIENTS];
    int made = 0;
    for (int i = 0; i < CLIENTS; i++) made += !pthread_create(&threads[made], NULL, client, views[i]);
    for (int i = 0; i < made; i++) pthread_join(threads[i], NULL);
    assert(version == made * COMMITS);
    return 0;
}
