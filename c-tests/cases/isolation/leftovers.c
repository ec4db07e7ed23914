/* Tests that leave things behind, or that would meet another run of themselves. The argument names one.
 * Some start from a folder with the files `old`, `new` and `tree/leaf`, which hold their own names. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static void *nothing(void *unused) { return unused; }

/* What comes before this is in the snapshot. */
static void first_choice(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, nothing, NULL), pthread_join(thread, NULL);
}

static int holds(const char *path, const char *text) {
    char found[64] = "";
    int fd = open(path, O_RDONLY), is_read = read(fd, found, sizeof found - 1) >= 0;
    close(fd);
    return is_read && strcmp(found, text) == 0;
}

static void append(const char *path, const char *text) {
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
    assert(dprintf(fd, "%s", text) >= 0 && close(fd) == 0);
}

static void age(void) {
    struct stat status;
    first_choice();
    assert(fstat(fileno(tmpfile()), &status) == 0 && labs(time(NULL) - status.st_mtime) < 60);
}

static void mtime(void) {
    struct stat before, after, folder;
    int fd = open("timed", O_WRONLY | O_CREAT, 0600);
    first_choice();
    assert(fstat(fd, &before) == 0 && sleep(2) == 0 && write(fd, "x", 1) == 1 && fstat(fd, &after) == 0);
    assert(after.st_mtime == before.st_mtime + 2 && after.st_ctime == after.st_mtime && after.st_mtime <= time(NULL));
    assert(sleep(5) == 0 && unlink("timed") == 0 && stat(".", &folder) == 0 && folder.st_mtime == after.st_mtime + 5);
}

/* `old` was changed a minute before `new`, and that just before the search. */
static void older(void) {
    struct stat old, new;
    time_t start = time(NULL);
    first_choice();
    assert(stat("old", &old) == 0 && stat("new", &new) == 0);
    assert(new.st_mtime < start && new.st_mtime > start - 600 && labs(new.st_mtime - old.st_mtime - 60) <= 5);
}

static void existing(void) {
    int reader = open("old", O_RDONLY), apart = open("old", O_RDONLY), copy = dup(reader);
    first_choice();
    assert(holds("old", "old") && holds("new", "new") && holds("tree/leaf", "leaf") && flock(reader, LOCK_EX | LOCK_NB) == 0);
    char *mapped = mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, open("old", O_RDWR), 0), first;
    *mapped = 'c';
    assert(read(reader, &first, 1) == 1 && first == 'c' && fchmod(open("tree", O_RDONLY), 0700) == 0);
    assert(lseek(copy, 0, SEEK_CUR) == 1 && lseek(apart, 0, SEEK_CUR) == 0);
    assert(rename("tree", "moved") == 0 && link("moved/leaf", "twin") == 0 && unlink("new") == 0);
    append("twin", "!");
    assert(holds("moved/leaf", "leaf!") && access("tree", F_OK) != 0 && access("new", F_OK) != 0);
}

static void set_up_before(void) {
    assert(mkdir("made", 0755) == 0 && mkdir("made/empty", 0755) == 0);
    append("made/log", "a");
    int folder = open("made", O_RDONLY), log = open("made/log", O_WRONLY | O_APPEND), nameless = fileno(tmpfile());
    assert(write(nameless, "a", 1) == 1 && chdir("made") == 0);
    first_choice();
    assert(write(nameless, "b", 1) == 1 && lseek(nameless, 0, SEEK_END) == 2);
    assert(write(log, "b", 1) == 1 && holds("log", "ab") && renameat(folder, "log", folder, "other") == 0);
    assert(rmdir("empty") == 0 && unlink("other") == 0 && chdir("..") == 0 && rmdir("made") == 0);
}

static void shared_memory(void) {
    int fd = shm_open("/unthread-leftover", O_RDWR | O_CREAT | O_EXCL, 0600);
    assert(ftruncate(fd, 1) == 0);
    char *mapped = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    first_choice();
    assert(++*mapped == 1 && sem_open("/unthread-leftover", O_CREAT | O_EXCL, 0600, 1) != SEM_FAILED);
}

static void unix_socket(const char *name, size_t length) {
    struct sockaddr_un address = {.sun_family = AF_UNIX}, seen;
    memcpy(address.sun_path, name, length);
    socklen_t size = sizeof address.sun_family + length, seen_size = sizeof seen;
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    assert(bind(listener, (void *)&address, size) == 0 && listen(listener, 1) == 0);
    assert(connect(client, (void *)&address, size) == 0 && getpeername(client, (void *)&seen, &seen_size) == 0);
    assert(seen_size == size && memcmp(&seen, &address, size) == 0);
}

static void unix_sockets(void) {
    char longest[sizeof((struct sockaddr_un *)0)->sun_path] = "";
    unix_socket("socket", sizeof "socket");
    first_choice();
    unix_socket(memset(longest, 'x', sizeof longest - 1), sizeof longest);
    unix_socket("\0unthread-leftover", sizeof "\0unthread-leftover");
}

/* A port that a run has closed stays closed, whatever other workers bind. */
static void ports(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int probe = socket(AF_INET, SOCK_STREAM, 0), refused = socket(AF_INET, SOCK_STREAM, 0);
    first_choice();
    assert(bind(probe, (void *)&address, sizeof address) == 0);
    assert(getsockname(probe, (void *)&address, &(socklen_t){sizeof address}) == 0 && close(probe) == 0);
    assert(connect(refused, (void *)&address, sizeof address) != 0 && errno == ECONNREFUSED);
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    /* A connection that was reset frees the port, also while those of earlier runs linger there. */
    int earlier = socket(AF_INET, SOCK_STREAM, 0), resetting = socket(AF_INET, SOCK_STREAM, 0);
    assert(bind(earlier, (void *)&address, sizeof address) == 0 && listen(earlier, 1) == 0);
    assert(connect(resetting, (void *)&address, sizeof address) == 0 && accept(earlier, NULL, NULL) >= 0);
    assert(setsockopt(resetting, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)) == 0);
    assert(close(resetting) == 0 && close(earlier) == 0);
    assert(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    /* Without the option, the connection would keep a reserved port from all later runs for a minute. */
    int reuses;
    assert(getsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &reuses, &(socklen_t){sizeof reuses}) == 0 && reuses);
    assert(connect(client, (void *)&address, sizeof address) == 0);
    /* This leaves the connection in TIME_WAIT. */
    assert(shutdown(accept(listener, NULL, NULL), SHUT_WR) == 0 && shutdown(client, SHUT_WR) == 0);
    printf("%d\n", ntohs(address.sin_port));
}

/* One datagram socket connects before the other is bound. */
static void datagrams(void) {
    struct sockaddr_in one = {.sin_family = AF_INET, .sin_port = htons(18428), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int sender = socket(AF_INET, SOCK_DGRAM, 0), receiver = socket(AF_INET, SOCK_DGRAM, 0);
    char byte;
    first_choice();
    assert(connect(sender, (void *)&one, sizeof one) == 0 && bind(receiver, (void *)&one, sizeof one) == 0);
    assert(write(sender, "x", 1) == 1 && recv(receiver, &byte, 1, MSG_DONTWAIT) == 1);
}

static void record_locks(void) {
    first_choice();
    assert(fcntl(open("old", O_RDONLY), F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}) == 0);
    assert(fcntl(open("old", O_RDWR), F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0 && errno == EAGAIN);
}

static void *feed(void *unused) {
    append("fifo", "fed");
    return unused;
}

static void fifo_and_watch(void) {
    pthread_t thread;
    char events[256];
    int watch = inotify_init1(IN_NONBLOCK);
    assert(inotify_add_watch(watch, ".", IN_CREATE) >= 0 && mkfifo("fifo", 0600) == 0);
    assert(read(watch, events, sizeof events) > 0 && strcmp(events + sizeof(struct inotify_event), "fifo") == 0);
    pthread_create(&thread, NULL, feed, NULL);
    assert(holds("fifo", "fed") && pthread_join(thread, NULL) == 0);
}

static void children(void) {
    append("script", "#!/bin/sh -e\nmkdir made; echo \"$0 $1\" > made/said; mv old tree; rm -r tree\n");
    first_choice();
    assert(chmod("script", 0755) == 0 && system("./script hello") == 0);
    assert(holds("made/said", "./script hello\n") && access("old", F_OK) != 0);
}

static void endless(void) {
    static char block[1 << 20];
    first_choice();
    for (int fd = fileno(tmpfile());;) assert(write(fd, block, sizeof block) > 0);
}

static void stuck(void) {
    append("old", "changed");
    first_choice();
    for (;;) sleep(1), first_choice();
}

/* Tells a server at the Unix socket `server` of a new file, which an isolated run keeps from it. */
static void outside(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "server"};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    char answer;
    append("request", "?");
    first_choice();
    assert(connect(fd, (void *)&address, sizeof address) == 0 && write(fd, "?", 1) == 1 && read(fd, &answer, 1) == 1);
    assert(answer == 'y');
}

static void *log_twice(void *name) {
    append("log", name), append("log", name);
    return NULL;
}

/* Prints the order in which two threads wrote. */
static void order(void) {
    pthread_t threads[2];
    char log[8] = "";
    pthread_create(&threads[0], NULL, log_twice, "a"), pthread_create(&threads[1], NULL, log_twice, "b");
    pthread_join(threads[0], NULL), pthread_join(threads[1], NULL);
    assert(read(open("log", O_RDONLY), log, sizeof log - 1) == 4);
    puts(log);
}

int main(int argc, char **argv) {
#define TEST(name) if (argc > 1 && strcmp(argv[1], #name) == 0) return name(), 0;
    TEST(age) TEST(mtime) TEST(older) TEST(existing) TEST(set_up_before) TEST(shared_memory) TEST(unix_sockets)
    TEST(ports) TEST(fifo_and_watch) TEST(children) TEST(endless) TEST(stuck) TEST(outside) TEST(order)
    TEST(datagrams) TEST(record_locks)
    return 2;
}
