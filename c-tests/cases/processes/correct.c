// Programs with several processes that pass in every schedule. The argument names one.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char *mode;
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    sem_t ready;
    volatile int value;
} *shared;

static int is(const char *name) { return strcmp(mode, name) == 0; }

static int status_of(pid_t child, int options) {
    int status;
    assert(waitpid(child, &status, options) == child);
    return status;
}

static void *hold_lock(void *unused) {
    pthread_mutex_lock(&shared->lock);
    sem_post(&shared->ready);
    pause();
    return unused;
}

// The child hangs in one way or another until its parent kills it.
static void hang(void) {
    static pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pid_t child = fork();
    if (child == 0 && is("cycle")) pthread_mutex_lock(&own), pthread_mutex_lock(&own);
    if (child == 0 && is("count")) for (volatile unsigned long rounds = 0;; rounds++) {}
    if (child == 0) for (;;) if (is("pause")) pause();
    usleep(is("count") ? 1000 : 600000);
    kill(child, SIGTERM);
    assert(status_of(child, 0) == SIGTERM);
}

static void death_test(void) {
    pid_t child = fork();
    if (child == 0) abort();
    assert(WTERMSIG(status_of(child, 0)) == SIGABRT);
}

static void job_control(void) {
    pid_t child = fork();
    if (child == 0) {
        raise(SIGSTOP);
        while (!shared->value) usleep(1000);
        _exit(7);
    }
    assert(WIFSTOPPED(status_of(child, WUNTRACED)));
    kill(child, SIGCONT);
    assert(WIFCONTINUED(status_of(child, WCONTINUED)));
    kill(child, SIGSTOP);
    assert(WIFSTOPPED(status_of(child, WUNTRACED)));
    shared->value = 1;
    sleep(1);
    assert(waitpid(child, NULL, WNOHANG) == 0);
    kill(child, SIGCONT);
    assert(WEXITSTATUS(status_of(child, 0)) == 7);
}

static void robust_after_kill(void) {
    pid_t child = fork();
    pthread_t thread;
    if (child == 0) pthread_create(&thread, NULL, hold_lock, NULL), pause();
    sem_wait(&shared->ready);
    kill(child, SIGKILL);
    assert(pthread_mutex_lock(&shared->lock) == EOWNERDEAD);
}

static void condition(void) {
    for (int i = 0; i < 3; i++) {
        if (fork() > 0) continue;
        pthread_mutex_lock(&shared->lock);
        while (shared->value != i) pthread_cond_wait(&shared->changed, &shared->lock);
        shared->value++;
        pthread_cond_broadcast(&shared->changed);
        pthread_mutex_unlock(&shared->lock);
        _exit(0);
    }
    while (wait(NULL) > 0) {}
    assert(shared->value == 3);
}

// The child sleeps for an hour, and the parent polls for its end.
static void poll_for_child(void) {
    time_t start = time(NULL);
    pid_t child = fork();
    if (child == 0) sleep(3600), shared->value = 1, _exit(0);
    if (is("flag")) while (!shared->value) {}
    if (is("pidfd")) assert(poll(&(struct pollfd){syscall(SYS_pidfd_open, child, 0), POLLIN, 0}, 1, 7200 * 1000) == 1);
    while (waitpid(child, NULL, WNOHANG) == 0) {}
    assert(time(NULL) - start >= 3600);
}

// Small writes that TCP would hold back, after a sleep that lets the server start.
static void client_and_server(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(4000), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    char bytes[3];
    pid_t server = fork();
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (server == 0) {
        assert(bind(fd, (void *)&address, sizeof address) == 0 && listen(fd, 1) == 0);
        fd = accept(fd, NULL, NULL);
        while (recv(fd, bytes, 3, MSG_WAITALL) == 3) assert(write(fd, "!", 1) == 1);
        _exit(0);
    }
    sleep(60);
    assert(connect(fd, (void *)&address, sizeof address) == 0);
    for (int i = 1; i <= 30; i++) assert(write(fd, "x", 1) == 1 && (i % 3 || read(fd, bytes, 1) == 1));
    close(fd);
    assert(status_of(server, 0) == 0);
}

static void descriptors_across_exec(char *program) {
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGUSR1), sigprocmask(SIG_BLOCK, &set, NULL);
    dup2(timerfd_create(CLOCK_MONOTONIC, 0), 10), dup2(signalfd(-1, &set, 0), 11);
    timerfd_settime(10, 0, &(struct itimerspec){.it_value = {100, 0}}, NULL);
    assert(system("true") == 0);
    execl("/proc/self/exe", program, "executed", (char *)NULL);
}

static void after_exec(void) {
    unsigned long count;
    struct signalfd_siginfo info;
    if (fork() == 0) _exit(kill(getppid(), SIGUSR1));
    assert(read(10, &count, sizeof count) == sizeof count && read(11, &info, sizeof info) == sizeof info);
}

// The daemon outlives its parent, and never ends or waits for good.
static void busy_daemon(void) {
    if (fork() > 0) return;
    if (is("death-signal")) prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (setsid();;) is("idle") ? pause() : usleep(100000);
}

static void *wait_until_ready(void *unused) { return sem_wait(&shared->ready) ? NULL : unused; }

static void sleep_in_command(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, wait_until_ready, NULL);
    time_t start = time(NULL);
    assert(system("sleep 1") == 0 && time(NULL) > start);
    sem_post(&shared->ready), pthread_join(thread, NULL);
}

static void vfork_heap(void) {
    volatile int *error = calloc(1, sizeof *error);
    pid_t child = vfork();
    if (child == 0) *error = 5, _exit(0);
    assert(status_of(child, 0) == 0 && *error == 5);
}

int main(int argc, char **argv) {
    mode = argv[argc - 1];
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t for_lock;
    pthread_condattr_t for_condition;
    pthread_mutexattr_init(&for_lock), pthread_condattr_init(&for_condition);
    pthread_mutexattr_setpshared(&for_lock, PTHREAD_PROCESS_SHARED), pthread_mutexattr_setrobust(&for_lock, PTHREAD_MUTEX_ROBUST);
    pthread_condattr_setpshared(&for_condition, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&shared->lock, &for_lock), pthread_cond_init(&shared->changed, &for_condition);
    sem_init(&shared->ready, 1, 0);
    if (is("cycle") || is("count") || is("spin") || is("pause")) hang();
    else if (is("death")) death_test();
    else if (is("stop")) job_control();
    else if (is("robust")) robust_after_kill();
    else if (is("condition")) condition();
    else if (is("poll") || is("flag") || is("pidfd")) poll_for_child();
    else if (is("tcp")) client_and_server();
    else if (is("exec")) descriptors_across_exec(argv[0]);
    else if (is("executed")) after_exec();
    else if (is("daemon") || is("idle") || is("death-signal")) busy_daemon();
    else if (is("system")) sleep_in_command();
    else if (is("vfork")) vfork_heap();
    else if (is("pipeline")) assert(system("[ $(yes | head -n 20000 | sort | uniq) = y ]") == 0);
    else assert(is("timeout") && WEXITSTATUS(system("timeout 100 sleep 1000")) == 124);
}
