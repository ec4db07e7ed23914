// getaddrinfo_a(3) and mq_notify(3), for which glibc makes threads. The addresses are numeric, so no name is resolved.
#include "check.h"
#include <mqueue.h>
#include <netdb.h>
#include <semaphore.h>

static sem_t told;

static void tell(union sigval value) {
    sem_post(value.sival_ptr);
}

int main(void) {
    sem_init(&told, 0, 0);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = tell, .sigev_value.sival_ptr = &told};
    struct addrinfo hints = {.ai_family = AF_INET, .ai_flags = AI_NUMERICHOST};
    struct gaicb good = {.ar_name = "127.0.0.1", .ar_request = &hints}, bad = {.ar_name = "1.2.3.4.5", .ar_request = &hints};
    struct gaicb *both[] = {&good, NULL, &bad};
    assert(getaddrinfo_a(GAI_WAIT, both, 3, NULL) == 0 && gai_error(&good) == 0 && gai_error(&bad) == EAI_NONAME);
    assert(((struct sockaddr_in *)good.ar_result->ai_addr)->sin_addr.s_addr == htonl(INADDR_LOOPBACK));
    assert(gai_cancel(&good) == EAI_ALLDONE && getaddrinfo_a(GAI_NOWAIT, both, 3, &event) == 0);
    while (gai_error(&good) == EAI_INPROGRESS) gai_suspend((const struct gaicb **)both, 1, NULL);
    sem_wait(&told);
    assert(gai_error(&good) == 0 && gai_error(&bad) == EAI_NONAME);

    char name[32];
    snprintf(name, sizeof name, "/unthread-test-%d", getpid());
    mqd_t queue = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 8});
    assert(queue >= 0 && mq_unlink(name) == 0);
    assert(mq_notify(queue, &event) == 0 && mq_notify(queue, NULL) == 0 && mq_notify(queue, &event) == 0);
    FAILS(mq_notify(queue, &event), EBUSY);
    assert(mq_send(queue, "x", 1, 0) == 0 && sem_wait(&told) == 0);
    FAILS(sem_trywait(&told), EAGAIN);
}
