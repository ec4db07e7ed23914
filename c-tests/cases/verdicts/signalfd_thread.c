// signalfd(2), Thread semantics: a read gives the signals that are pending for the reading thread.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#include <sys/signalfd.h>
static int fd;
static void *listener(void *arg) {
    struct signalfd_siginfo info;
    return read(fd, &info, sizeof info) == sizeof info && info.ssi_signo == SIGUSR1 ? arg : "wrong";
}
int main(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    fd = signalfd(-1, &set, 0);
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, listener, NULL);
    usleep(300000);
    pthread_kill(thread, SIGUSR1);
    pthread_join(thread, &result);
    return result != NULL;
}
