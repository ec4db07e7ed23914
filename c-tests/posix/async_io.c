/* Requests that run beside the threads, and each way to learn that they are done. */
#include "../io/io.h"

#include <aio.h>

static sem_t done;

static void post(union sigval value) { OK(sem_post(value.sival_ptr)); }

static const struct sigevent by_thread = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = post, .sigev_value.sival_ptr = &done};

static struct aiocb request(int fd, int operation, char *text, off_t offset) {
    return (struct aiocb){.aio_fildes = fd, .aio_lio_opcode = operation, .aio_buf = text, .aio_nbytes = 2,
                          .aio_offset = offset, .aio_sigevent.sigev_notify = SIGEV_NONE};
}

static ssize_t result_of(struct aiocb *request) {
    while (aio_error(request) == EINPROGRESS) OK(aio_suspend(&(const struct aiocb *){request}, 1, NULL));
    return aio_return(request);
}

static void on_a_pipe(void) {
    int ends[2];
    char text[5] = "";
    OK(pipe(ends));
    struct aiocb first = request(ends[0], 0, text, 0), second = request(ends[0], 0, text + 2, 0), third = second;
    second.aio_sigevent = by_thread;
    OK(aio_read(&first));
    OK(aio_read(&second));
    OK(aio_read(&third));
    FAILS(EAGAIN, aio_suspend(&(const struct aiocb *){&first}, 1, &(struct timespec){0, 1000000}));
    RETURNS(AIO_CANCELED, aio_cancel(ends[0], &third));
    RETURNS(ECANCELED, aio_error(&third));
    RETURNS(4, write(ends[1], "abcd", 4));
    OK(sem_wait(&done));
    while (aio_error(&first) == EINPROGRESS) continue;
    assert(aio_return(&first) == 2 && result_of(&second) == 2 && !strcmp(text, "abcd"));
    RETURNS(AIO_ALLDONE, aio_cancel(ends[0], NULL));
}

static void on_a_file(void) {
    int file = nameless_file(), number;
    char text[3] = "";
    struct aiocb head = request(file, LIO_WRITE, "ab", 0), tail = request(file, LIO_WRITE, "cd", 2);
    OK(lio_listio(LIO_WAIT, (struct aiocb *[]){&tail, NULL, &head}, 3, NULL));
    OK(aio_fsync(O_SYNC, &head));
    OK(result_of(&head));

    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
    struct aiocb middle = request(file, LIO_READ, text, 1), wrong = request(-1, LIO_READ, text, 0);
    OK(lio_listio(LIO_NOWAIT, &(struct aiocb *){&middle}, 1, &(struct sigevent){.sigev_signo = SIGUSR1}));
    OK(sigwait(&set, &number));
    assert(result_of(&middle) == 2 && !strcmp(text, "bc"));
    FAILS(EIO, lio_listio(LIO_WAIT, &(struct aiocb *){&wrong}, 1, NULL));
    RETURNS(EBADF, aio_error(&wrong));
}

int main(void) {
    OK(sem_init(&done, 0, 0));
    on_a_pipe();
    on_a_file();
}
