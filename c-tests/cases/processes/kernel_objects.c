// Processes that reach each other through the kernel in less direct ways. The argument names one program. Those that
// begin with "stuck" deadlock, and "continue" has a race. The others always pass, and their sleeps take no real time.
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <mqueue.h>
#include <poll.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HOUR = 3600 };
static const char *mode;
static char byte;

static int is(const char *name) { return strcmp(mode, name) == 0; }

static int status_of(pid_t child) {
    int status;
    assert(waitpid(child, &status, 0) == child);
    return status;
}

static void await_input(int fd) { assert(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1) == 1); }

// The kernel signals the child while that sleeps.
static void terminal(void) {
    int master;
    pid_t child = forkpty(&master, NULL, NULL, NULL);
    if (child == 0) {
        signal(SIGINT, SIG_DFL), signal(SIGHUP, SIG_DFL);
        assert(write(1, "x", 1) == 1);
        sleep(HOUR), _exit(0);
    }
    assert(read(master, &byte, 1) == 1);
    assert(is("hangup") ? close(master) == 0 : write(master, "\3", 1) == 1);
    assert(status_of(child) == (is("hangup") ? SIGHUP : SIGINT));
}

static void queue(void) {
    char name[32];
    snprintf(name, sizeof name, "/unthread-%d", getpid());
    mqd_t queue = mq_open(name, O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 1});
    assert(queue >= 0 && mq_unlink(name) == 0);
    if (fork() == 0) {
        sleep(HOUR);
        assert(is("stuck-queue") ? mq_receive(queue, &byte, 1, NULL) == 1 : mq_send(queue, "x", 1, 0) == 0);
        pause();
    }
    if (is("queue")) await_input(queue);
    assert(mq_receive(queue, &byte, 1, NULL) == 1);
}

// The child gets the reading end of a pipe that is made after the fork.
static void pass_descriptor(void) {
    int pair[2], ends[2];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    pid_t child = fork();
    if (child == 0) {
        assert(recvmsg(pair[1], &message, 0) == 1);
        memcpy(&ends[0], CMSG_DATA(rights), sizeof(int));
        _exit(read(ends[0], &byte, 1) != 1);
    }
    assert(pipe(ends) == 0);
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &ends[0], sizeof(int));
    assert(sendmsg(pair[0], &message, 0) == 1);
    sleep(HOUR);
    assert(is("stuck-rights") || write(ends[1], "x", 1) == 1);
    assert(status_of(child) == 0);
}

static void write_to_path(void) {
    const char *path = "watched";
    int watched;
    if (is("fifo")) {
        assert(mkfifo(path, 0600) == 0);
        watched = open(path, O_RDWR);
    } else {
        close(creat(path, 0600));
        watched = inotify_init();
        assert(inotify_add_watch(watched, path, IN_MODIFY) >= 0);
    }
    pid_t child = fork();
    if (child == 0) sleep(HOUR), _exit(write(open(path, O_WRONLY), "x", 1) != 1);
    await_input(watched);
    assert(status_of(child) == 0);
}

static void await_adoption(void) {
    int ends[2];
    assert(pipe(ends) == 0);
    if (fork() == 0) {
        pid_t parent = getpid();
        if (fork() != 0) sleep(1), _exit(0);
        while (getppid() == parent) {}
        _exit(write(ends[1], "x", 1) != 1);
    }
    assert(read(ends[0], &byte, 1) == 1);
}

static void compare_affinities(void) {
    cpu_set_t own, childs;
    pid_t child = fork();
    if (child == 0) pause();
    assert(sched_getaffinity(0, sizeof own, &own) == 0 && sched_getaffinity(child, sizeof childs, &childs) == 0);
    assert(CPU_EQUAL(&own, &childs));
}

// The parent may continue the child before that has stopped.
static void continue_too_soon(void) {
    int status;
    pid_t child = fork();
    if (child == 0) raise(SIGSTOP), _exit(0);
    kill(child, SIGCONT);
    assert(waitpid(child, &status, WUNTRACED) == child && WIFEXITED(status));
}

int main(int argc, char **argv) {
    mode = argv[argc - 1];
    if (is("interrupt") || is("hangup")) terminal();
    else if (is("queue") || is("stuck-queue")) queue();
    else if (is("rights") || is("stuck-rights")) pass_descriptor();
    else if (is("fifo") || is("inotify")) write_to_path();
    else if (is("orphan")) await_adoption();
    else if (is("affinity")) compare_affinities();
    else if (is("continue")) continue_too_soon();
    else assert(is("substitution") && system("bash -c 'cat <(sleep 3600; echo x) >/dev/null'") == 0);
}
