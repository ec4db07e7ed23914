/* Each function that POSIX requires to be a cancellation point acts on a request that is pending,
   and those that wait also on one that comes later. */
#include "../io/io.h"

#include <aio.h>
#include <mqueue.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/select.h>
#include <sys/uio.h>
#include <termios.h>
#include <threads.h>

#pragma GCC diagnostic ignored "-Wunused-result"
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static int ends[2], file, listener, queue;
static mqd_t empty_queue;
static struct sockaddr_in address;
static char byte, *page;
static struct iovec part = {&byte, 1};
static struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
static struct flock whole = {.l_type = F_WRLCK};
static struct aiocb request;
static long letter[2] = {1};
static sigset_t blocked;
static siginfo_t info;
static const struct timespec hour = {3600, 0};
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static sem_t zero;
static pthread_t endless;

static void unlock(void *arg) { OK(pthread_mutex_unlock(arg)); }

static void wait_on_cond(const struct timespec *deadline) {
    OK(pthread_mutex_lock(&mutex));
    pthread_cleanup_push(unlock, &mutex);
    for (;;) deadline ? pthread_cond_timedwait(&cond, &mutex, deadline) : pthread_cond_wait(&cond, &mutex);
    pthread_cleanup_pop(1);
}

#define LATER in_ms(CLOCK_REALTIME, LONG_MS)
#define WAITING(X)                                         \
    X(accept(listener, NULL, NULL))                        \
    X(aio_suspend(&(const struct aiocb *){&request}, 1, NULL)) \
    X(clock_nanosleep(CLOCK_MONOTONIC, 0, &hour, NULL))    \
    X(mq_receive(empty_queue, &byte, 1, NULL))             \
    X(mq_timedreceive(empty_queue, &byte, 1, NULL, LATER)) \
    X(msgrcv(queue, letter, 1, 2, 0))                      \
    X(nanosleep(&hour, NULL))                              \
    X(pause())                                             \
    X(poll(NULL, 0, -1))                                   \
    X(pselect(0, NULL, NULL, NULL, NULL, NULL))            \
    X(wait_on_cond(NULL))                                  \
    X(wait_on_cond(LATER))                                 \
    X(pthread_join(endless, NULL))                         \
    X(read(ends[0], &byte, 1))                             \
    X(readv(ends[0], &part, 1))                            \
    X(recv(ends[0], &byte, 1, 0))                          \
    X(recvfrom(ends[0], &byte, 1, 0, NULL, NULL))          \
    X(recvmsg(ends[0], &message, 0))                       \
    X(select(0, NULL, NULL, NULL, NULL))                   \
    X(sem_timedwait(&zero, LATER))                         \
    X(sem_wait(&zero))                                     \
    X(sigpause(SIGUSR2))                                   \
    X(sigsuspend(&blocked))                                \
    X(sigtimedwait(&blocked, NULL, &hour))                 \
    X(sigwait(&blocked, &(int){0}))                        \
    X(sigwaitinfo(&blocked, NULL))                         \
    X(sleep(3600))                                         \
    X(thrd_sleep(&hour, NULL))
#define PROMPT(X)                                    \
    X(close(-1))                                     \
    X(connect(-1, &address, sizeof address))         \
    X(creat("", 0))                                  \
    X(fcntl(file, F_SETLKW, &whole))                 \
    X(fdatasync(file))                               \
    X(fsync(file))                                   \
    X(lockf(file, F_LOCK, 0))                        \
    X(mq_send(empty_queue, &byte, 1, 0))             \
    X(mq_timedsend(empty_queue, &byte, 1, 0, LATER)) \
    X(msgsnd(queue, letter, 1, 0))                   \
    X(msync(page, 1, MS_SYNC))                       \
    X(open("", O_RDONLY))                            \
    X(openat(AT_FDCWD, "", O_RDONLY))                \
    X(pread(file, &byte, 1, 0))                      \
    X(pthread_testcancel())                          \
    X(pwrite(file, &byte, 1, 0))                     \
    X(send(ends[1], &byte, 1, 0))                    \
    X(sendmsg(ends[1], &message, 0))                 \
    X(sendto(ends[1], &byte, 1, 0, NULL, 0))         \
    X(tcdrain(file))                                 \
    X(usleep(0))                                     \
    X(wait(NULL))                                    \
    X(waitid(P_ALL, 0, &info, WEXITED))              \
    X(waitpid(-1, NULL, 0))                          \
    X(write(ends[1], &byte, 1))                      \
    X(writev(ends[1], &part, 1))

#define NAME(call) #call,
static const char *waiting[] = {WAITING(NAME)}, *prompt[] = {PROMPT(NAME)};
static bool is_pending;

static void *call(void *name) {
    if (is_pending) OK(pthread_cancel(pthread_self()));
#define CALL(call) \
    if (!strcmp(name, #call)) call;
    WAITING(CALL)
    PROMPT(CALL)
    fprintf(stderr, "%s returned\n", (char *)name);
    abort();
}

static void cancel(const char *name, bool beforehand) {
    is_pending = beforehand;
    pthread_t thread = spawn(call, name);
    if (!beforehand) usleep(1000), OK(pthread_cancel(thread));
    assert(join(thread) == PTHREAD_CANCELED);
}

static void *wait_for_ever(void *arg) {
    for (;;) pause();
    return arg;
}

int main(void) {
    char name[32];
    snprintf(name, sizeof name, "/cancel-points-%d", getpid());
    empty_queue = descriptor(mq_open(name, O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 1}));
    OK(mq_unlink(name));
    queue = descriptor(msgget(IPC_PRIVATE, 0600));
    open_channel("unix", ends);
    file = nameless_file();
    listener = on_loopback(SOCK_STREAM, &address);
    page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(sem_init(&zero, 0, 0));
    sigaddset(&blocked, SIGUSR1);
    OK(pthread_sigmask(SIG_BLOCK, &blocked, NULL));
    endless = spawn(wait_for_ever, NULL);
    request = (struct aiocb){.aio_fildes = ends[1], .aio_buf = &byte, .aio_nbytes = 1, .aio_sigevent.sigev_notify = SIGEV_NONE};
    OK(aio_read(&request));

    for (size_t i = 0; i < sizeof prompt / sizeof *prompt; i++) cancel(prompt[i], true);
    for (size_t i = 0; i < sizeof waiting / sizeof *waiting; i++) cancel(waiting[i], true), cancel(waiting[i], false);

    /* A call that was cancelled has had no effect. */
    FAILS(EAGAIN, recv(ends[0], &byte, 1, MSG_DONTWAIT));
    FAILS(ENOMSG, msgrcv(queue, letter, 1, 0, IPC_NOWAIT));
    OK(msgctl(queue, IPC_RMID, NULL));
    OK(pthread_cancel(endless));
    assert(join(endless) == PTHREAD_CANCELED);
}
