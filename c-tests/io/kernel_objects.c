/* Threads wait for each other through a FIFO, file locks, message queues and a System V semaphore. */
#include "io.h"

#include <mqueue.h>
#include <sys/file.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/stat.h>

static char path[64];
static int inside, queue, semaphores;
static mqd_t posix_queue;

static void *use_fifo(void *role) {
    bool reads = *(char *)role == 'r';
    int fd = descriptor(open(path, reads ? O_RDONLY : O_WRONLY));
    assert(!(fcntl(fd, F_GETFL) & O_NONBLOCK));
    if (reads) RETURNS('x', take(fd));
    if (!reads) put(fd, 'x');
    OK(close(fd));
    return NULL;
}

static void be_alone(void) {
    RETURNS(1, ++inside);
    sched_yield();
    inside--;
}

static void *lock_file(void *way) {
    int fd = descriptor(open(path, O_RDWR | O_CREAT, 0600));
    OK(*(char *)way == 'f' ? flock(fd, LOCK_EX) : fcntl(fd, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK}));
    be_alone();
    OK(close(fd));
    return NULL;
}

static void *use_semaphore(void *arg) {
    OK(semop(semaphores, &(struct sembuf){0, -1, 0}, 1));
    be_alone();
    OK(semop(semaphores, &(struct sembuf){0, 1, 0}, 1));
    return arg;
}

static void *use_queues(void *role) {
    struct { long type; char byte; } message = {1, 'x'};
    bool reads = *(char *)role == 'r';
    RETURNS(reads, reads ? msgrcv(queue, &message, 1, 0, 0) : msgsnd(queue, &message, 1, 0));
    for (int i = 0; i < 3; i++) {
        RETURNS(reads, reads ? mq_receive(posix_queue, &message.byte, 1, NULL) : mq_send(posix_queue, "x", 1, 0));
    }
    return NULL;
}

int main(void) {
    snprintf(path, sizeof path, "object-%d", getpid());
    OK(mkfifo(path, 0600));
    for_each_letter("rw", use_fifo);
    OK(unlink(path));
    for_each_letter("ff", lock_file);
    for_each_letter("oo", lock_file);
    OK(unlink(path));

    semaphores = descriptor(semget(IPC_PRIVATE, 1, 0600));
    OK(semctl(semaphores, 0, SETVAL, 1));
    for_each_letter("ab", use_semaphore);
    OK(semctl(semaphores, 0, IPC_RMID));

    snprintf(path, sizeof path, "/unthread-test-%d", getpid());
    posix_queue = descriptor(mq_open(path, O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 1}));
    OK(mq_unlink(path));
    queue = descriptor(msgget(IPC_PRIVATE, 0600));
    for_each_letter("rw", use_queues);
    OK(msgctl(queue, IPC_RMID, NULL));
    TIMES_OUT(-1, CLOCK_REALTIME, mq_timedreceive(posix_queue, path, 1, NULL, deadline));
    RETURNS(ETIMEDOUT, errno);
}
