// Two threads count under a file lock, which orders their accesses. Arguments: `flock` or `ofd`; `unlock` or `close`.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>
int count, ofd, unlock;
static void *worker(void *arg) {
    int fd = open("file.lock", O_RDWR | O_CREAT, 0666);
    ofd ? fcntl(fd, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK}) : flock(fd, LOCK_EX);
    count++;
    if (unlock) ofd ? fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK}) : flock(fd, LOCK_UN);
    close(fd);
    return arg;
}
int main(int argc, char **argv) {
    if (argc < 3) return 2;
    ofd = argv[1][0] == 'o', unlock = argv[2][0] == 'u';
    pthread_t a, b;
    pthread_create(&a, 0, worker, 0), pthread_create(&b, 0, worker, 0);
    pthread_join(a, 0), pthread_join(b, 0);
}
