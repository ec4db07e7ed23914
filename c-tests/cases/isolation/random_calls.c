/* Makes seeded random calls on files and sockets, and prints each result. With isolation the output must be what
 * it is natively.
 *
 *   prepare SEED...   makes a tree of files for each seed
 *   describe SEED...  prints all about each tree, times included
 *   calls SEED...     makes the calls in each tree. For the first tree, a thread starts after some of them */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CALLS = 150, FILES = 4, SOCKETS = 6, PORTS = 3 };
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PICK(type, ...) ((type[]){__VA_ARGS__}[below(COUNT(((type[]){__VA_ARGS__})))])

static uint64_t state;
static char start[PATH_MAX], top[PATH_MAX + 64];
static int names_files, files[FILES], sockets[SOCKETS], is_accepted[SOCKETS];
static in_port_t ports[PORTS];

static unsigned below(unsigned bound) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % bound;
}

static long show(const char *call, long result) {
    printf(" %s=%s", call, result < 0 ? strerrorname_np(errno) : "ok");
    return result;
}

static const char *within_top(const char *path) {
    size_t length = strlen(top);
    return strncmp(path, top, length) == 0 && (path[length] == '/' || !path[length]) ? path + length : NULL;
}

/* Null if the descriptor is outside the tree, or on something that has been removed. */
static const char *name_of(int fd) {
    static char target[PATH_MAX];
    char link[32];
    struct stat status;
    if (!names_files && fstat(fd, &status) == 0 && !S_ISDIR(status.st_mode)) return NULL;
    sprintf(link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, target, sizeof target - 1);
    target[length < 0 ? 0 : length] = 0;
    return strstr(target, " (deleted)") ? NULL : within_top(target);
}

static const char *any_name(void) { return PICK(const char *, "a", "b", "c", "d"); }

typedef struct {
    int at;
    char text[PATH_MAX + 128];
} Path;

/* The directory of a path is always within the tree, so that the native calls touch nothing else. */
static void any_path(Path *path) {
    for (;;) {
        int fd = files[below(FILES)], is_absolute = below(5) == 0;
        path->at = below(4) == 0 && name_of(fd) ? fd : AT_FDCWD;
        char *own = path->text + sprintf(path->text, "%s%s", is_absolute ? top : ".", "/"), *end = own;
        for (int depth = PICK(int, 0, 0, 0, 0, 1, 1, 1, 2); depth > 0; depth--)
            end += sprintf(end, "%s/", below(6) ? any_name() : PICK(const char *, "..", ".", ""));
        int directory = openat(path->at, path->text, O_PATH), is_safe = directory < 0 || name_of(directory);
        close(directory);
        const char *last = below(30) ? any_name() : ".";
        sprintf(end, "%s%s", last, below(15) ? "" : "/");
        if (!is_safe) continue;
        printf(" [%s%s%s]", path->at == AT_FDCWD ? "" : "at:", is_absolute ? "/" : "", own);
        return;
    }
}

static void show_status(const struct stat *status) {
    printf(" mode=%o", status->st_mode);
    if (S_ISREG(status->st_mode)) printf(" size=%ld links=%lu", status->st_size, status->st_nlink);
    /* Natively a bind that fails moves the time of its directory. */
    if (status->st_mtime < 1000 && !S_ISDIR(status->st_mode)) printf(" mtime=%ld", status->st_mtime);
}

static void show_contents(int fd) {
    unsigned char bytes[4096];
    unsigned hash = 0;
    ssize_t length = pread(fd, bytes, sizeof bytes, 0);
    for (ssize_t i = 0; i < length; i++) hash = hash * 31 + bytes[i];
    printf(" contents=%zd:%x", length, hash);
}

static void show_tree(int at, const char *name, int with_times) {
    struct stat status;
    if (show(name, fstatat(at, name, &status, AT_SYMLINK_NOFOLLOW)) < 0) return;
    show_status(&status);
    if (with_times) printf(" %ld.%ld %ld.%ld", status.st_mtime, status.st_mtim.tv_nsec, status.st_ctime, status.st_ctim.tv_nsec);
    int fd = S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) ? show("open", openat(at, name, O_RDONLY)) : -1;
    if (fd >= 0 && S_ISREG(status.st_mode)) show_contents(fd);
    puts("");
    struct dirent **entries;
    int count = fd >= 0 && S_ISDIR(status.st_mode) ? scandirat(fd, ".", &entries, NULL, alphasort) : 0;
    for (int i = 0; i < count; i++) {
        printf("  %s:%d", entries[i]->d_name, entries[i]->d_type);
        if (entries[i]->d_name[0] != '.') show_tree(fd, entries[i]->d_name, with_times);
    }
    close(fd);
}

static const char *any_target(void) { return PICK(const char *, "a", "b", "c/a", "../b", "d/", ".", "a/b"); }

static void make_tree(int at, int depth) {
    static char last_file[PATH_MAX];
    if (depth == 0) last_file[0] = 0;
    for (char name[] = "a"; name[0] <= 'd'; name[0]++) {
        int kind = below(10), fd = -1;
        if (kind < 3) {
            fd = openat(at, name, O_WRONLY | O_CREAT, PICK(int, 0644, 0644, 0444));
            assert(dprintf(fd, "%u", below(100000)) > 0);
            char link[32];
            sprintf(link, "/proc/self/fd/%d", fd);
            assert(realpath(link, last_file));
        } else if (kind < 7 && depth < 2) {
            assert(mkdirat(at, name, 0755) == 0);
            make_tree(fd = openat(at, name, O_RDONLY), depth + 1);
        } else if (kind == 7) {
            assert(symlinkat(any_target(), at, name) == 0);
        } else if (kind == 8 && last_file[0]) {
            assert(linkat(AT_FDCWD, last_file, at, name, 0) == 0);
        }
        close(fd);
    }
}

static void replace(int *slot, int fd) {
    if (fd < 0) return;
    close(*slot);
    *slot = fd;
}

static void path_call(void) {
    Path one, other;
    struct stat status;
    char text[PATH_MAX];
    any_path(&one);
    int nofollow = PICK(int, 0, AT_SYMLINK_NOFOLLOW), flags = PICK(int, O_RDONLY, O_RDONLY, O_WRONLY, O_RDWR);
    switch (below(18)) {
    case 0 ... 3:
        flags |= PICK(int, 0, 0, O_CREAT, O_CREAT, O_CREAT | O_EXCL, O_CREAT | O_TRUNC, O_TRUNC, O_APPEND, O_DIRECTORY, O_NOFOLLOW);
        printf(" %o", flags);
        int fd = show("open", openat(one.at, one.text, flags, 0640));
        return replace(&files[below(FILES)], fd);
    case 4: case 5: return (void)show("mkdir", mkdirat(one.at, one.text, 0750));
    case 6: return (void)show("unlink", unlinkat(one.at, one.text, 0));
    case 7: return (void)show("rmdir", unlinkat(one.at, one.text, AT_REMOVEDIR));
    case 8: case 9:
        any_path(&other);
        flags = PICK(int, 0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE);
        printf(" %d", flags);
        int renamed = renameat2(one.at, one.text, other.at, other.text, flags);
        /* Kernels differ in whether they first check the slash after a file, or that one path lies within the other. */
        int has_slash = !strrchr(one.text, '/')[1] || !strrchr(other.text, '/')[1];
        if (has_slash && (errno == ENOTEMPTY || errno == EINVAL)) errno = ENOTDIR;
        return (void)show("rename", renamed);
    case 10:
        any_path(&other);
        return (void)show("link", linkat(one.at, one.text, other.at, other.text, nofollow ? 0 : AT_SYMLINK_FOLLOW));
    case 11: return (void)show("symlink", symlinkat(any_target(), one.at, one.text));
    case 12: {
        ssize_t length = show("readlink", readlinkat(one.at, one.text, text, 3));
        return (void)printf(" %.*s", length < 0 ? 0 : (int)length, text);
    }
    case 13: return (void)show("chmod", fchmodat(one.at, one.text, PICK(int, 0700, 0755, 0711), 0));
    case 14: return (void)show("utimens", utimensat(one.at, one.text, (struct timespec[]){{1, 0}, {below(1000), 0}}, nofollow));
    case 15:
        if (one.at == AT_FDCWD && below(2)) return (void)show("truncate", truncate(one.text, below(20)));
        return (void)show("access", faccessat(one.at, one.text, W_OK, 0));
    case 16:
        if (one.at == AT_FDCWD ? show("chdir", chdir(one.text)) : show("fchdir", fchdir(one.at))) return;
        return (void)printf(" %s", getcwd(text, sizeof text) && within_top(text) ? within_top(text) : "outside");
    default:
        if (show("stat", fstatat(one.at, one.text, &status, nofollow)) == 0) show_status(&status);
    }
}

static void descriptor_call(void) {
    int slot = below(FILES), fd = files[slot];
    struct stat status;
    char text[16], *mapping;
    printf(" #%d", slot);
    if (show("fstat", fstat(fd, &status)) < 0) return;
    show_status(&status);
    switch (below(9)) {
    case 0: case 1: return (void)show("write", write(fd, text, sprintf(text, "%u", below(1000))));
    case 2: return (void)printf(" %ld", show("read", read(fd, text, 3)));
    case 3: return (void)show("ftruncate", ftruncate(fd, below(20)));
    case 4: return (void)(name_of(fd) && show("fchmod", fchmod(fd, PICK(int, 0700, 0750))));
    case 5: return (void)show("flock", flock(fd, PICK(int, LOCK_EX, LOCK_SH, LOCK_UN) | LOCK_NB));
    case 6: return (void)printf(" %s", name_of(fd) ?: "nameless");
    case 7:
        mapping = status.st_size ? mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
        if (mapping != MAP_FAILED) ++*mapping, munmap(mapping, 1), futimens(fd, NULL);
        /* fall through */
    default: show_contents(fd);
    }
}

typedef union {
    struct sockaddr any;
    struct sockaddr_in inet;
    struct sockaddr_un local;
} Address;

static int option(int fd, int name) {
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static socklen_t any_address(int fd, Address *address) {
    int which = below(PORTS);
    *address = (Address){.any.sa_family = option(fd, SO_DOMAIN)};
    printf(" @%d", which);
    if (address->any.sa_family == AF_INET) {
        address->inet.sin_port = ports[which], address->inet.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return sizeof address->inet;
    }
    if (which == 0) return 3 + sprintf(address->local.sun_path + 1, "random-calls-%d", getpid());
    sprintf(address->local.sun_path, "%s%s", which == 1 ? "" : "a/", below(2) ? "s" : any_name());
    printf(" %s", address->local.sun_path);
    return sizeof address->local;
}

static void show_address(const Address *address, socklen_t length) {
    int which = 0;
    while (which < PORTS && ports[which] != address->inet.sin_port) which++;
    if (length > 2 && address->any.sa_family == AF_INET) printf(" %s:@%d", inet_ntoa(address->inet.sin_addr), which);
    else if (length > 2 && address->local.sun_path[0]) printf(" %d:%s", length, address->local.sun_path);
    else if (length > 2) printf(" abstract:%d", atoi(address->local.sun_path + 14) == getpid());
}

/* The program must not reach a port that it does not hold, which might be another's. */
static int may_reach(const Address *wanted) {
    for (int i = 0; i < SOCKETS && wanted->any.sa_family == AF_INET; i++) {
        Address own;
        if (getsockname(sockets[i], &own.any, &(socklen_t){sizeof own}) == 0 && own.inet.sin_port == wanted->inet.sin_port) return 1;
    }
    return wanted->any.sa_family != AF_INET;
}

static int can_bind(int type, in_port_t port) {
    Address address = {.inet = {.sin_family = AF_INET, .sin_port = port, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, type, 0), is_bound = bind(fd, &address.any, sizeof address.inet) == 0;
    close(fd);
    return is_bound;
}

/* Free ports below those that the kernel gives to other sockets. */
static void choose_ports(void) {
    for (int i = 0, port = 20000 + getpid() % 4000 * PORTS; i < PORTS; port++)
        if (can_bind(SOCK_STREAM, htons(port)) && can_bind(SOCK_DGRAM, htons(port))) ports[i++] = htons(port);
}

static void socket_call(int family, int type) {
    int slot = below(SOCKETS), *fd = &sockets[slot];
    Address address = {0};
    socklen_t length = sizeof address;
    struct iovec byte = {&(char){'x'}, 1};
    struct msghdr message = {.msg_name = &address, .msg_namelen = length, .msg_iov = &byte, .msg_iovlen = 1};
    printf(" $%d", slot);
    if (*fd < 0 || below(12) == 0) {
        replace(fd, socket(family, type | SOCK_NONBLOCK, 0));
        is_accepted[slot] = 0;
        /* Natively a closed connection would keep its port for a while. */
        setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    }
    switch (below(8)) {
    case 0: case 1:
        length = any_address(*fd, &address);
        /* After a reset such a socket can be bound, with the SO_REUSEADDR that isolation gave its listener. */
        if (family == AF_INET && is_accepted[slot]) return;
        if (show("bind", bind(*fd, &address.any, length)) == 0) show("listen", listen(*fd, 8));
        return;
    case 2:
        length = any_address(*fd, &address);
        if (may_reach(&address)) show("connect", connect(*fd, &address.any, length));
        return;
    case 3: {
        int other = below(SOCKETS), accepted = show("accept", accept4(*fd, NULL, NULL, SOCK_NONBLOCK));
        is_accepted[other] |= accepted >= 0;
        return replace(&sockets[other], accepted);
    }
    case 4:
        message.msg_namelen = type == SOCK_DGRAM ? any_address(*fd, &address) : 0;
        if (may_reach(&address)) show("send", below(2) ? sendmsg(*fd, &message, 0) : sendto(*fd, "x", 1, 0, message.msg_namelen ? &address.any : NULL, message.msg_namelen));
        return;
    case 5:
        if (below(2) ? show("recvfrom", recvfrom(*fd, byte.iov_base, 1, 0, &address.any, &message.msg_namelen)) > 0 : show("recvmsg", recvmsg(*fd, &message, 0)) > 0)
            show_address(&address, message.msg_namelen);
        return;
    case 6:
        if (show("getpeername", getpeername(*fd, &address.any, &length)) == 0) show_address(&address, length);
        return;
    default:
        if (show("getsockname", getsockname(*fd, &address.any, &length)) == 0) show_address(&address, length);
    }
}

/* Another process changes the files that this one has open. */
static void path_calls_in_child(void) {
    fflush(stdout);
    if (fork() == 0) {
        for (int i = 0; i < FILES; i++) close(files[i]), files[i] = -1;
        for (int i = 0; i < 4 && chdir(top) == 0; i++) path_call();
        fflush(stdout), _exit(0);
    }
    assert(wait(NULL) > 0);
}

static void *nothing(void *unused) { return unused; }

static void make_calls(int starts_thread) {
    int family = PICK(int, AF_INET, AF_UNIX), type = PICK(int, SOCK_STREAM, SOCK_DGRAM), thread_at = below(CALLS);
    char directory[PATH_MAX];
    memset(files, -1, sizeof files), memset(sockets, -1, sizeof sockets);
    for (int i = 0; i < CALLS + CALLS / 2; i++) {
        pthread_t thread;
        if (starts_thread && i == thread_at) pthread_create(&thread, NULL, nothing, NULL), pthread_join(thread, NULL);
        if (!getcwd(directory, sizeof directory) || !within_top(directory)) assert(chdir(top) == 0);
        printf("%d:", i);
        if (i >= CALLS) socket_call(family, type);
        else if (names_files && below(30) == 0) path_calls_in_child();
        else if (below(3)) path_call();
        else descriptor_call();
        puts("");
    }
    for (int i = 0; i < FILES; i++) close(files[i]);
    for (int i = 0; i < SOCKETS; i++) close(sockets[i]);
}

int main(int argc, char **argv) {
    signal(SIGPIPE, SIG_IGN);
    assert(getcwd(start, sizeof start));
    /* One seed is for a search. There a file that is open at the snapshot loses its name once any run has removed it. */
    names_files = argc > 3;
    if (strcmp(argv[1], "calls") == 0) choose_ports();
    for (int i = 2; i < argc; i++) {
        state = strtoull(argv[i], NULL, 10) * 0x9e3779b97f4a7c15u + strlen(argv[1]);
        sprintf(top, "%s/%.20s/top", start, argv[i]);
        printf("seed %s\n", argv[i]);
        if (strcmp(argv[1], "prepare") == 0) {
            assert(mkdir(argv[i], 0755) == 0 && mkdir(top, 0755) == 0);
            int fd = open(top, O_RDONLY);
            make_tree(fd, 0), close(fd);
            continue;
        }
        if (strcmp(argv[1], "calls") == 0) make_calls(i == 2);
        assert(chdir(start) == 0);
        show_tree(AT_FDCWD, argv[i], strcmp(argv[1], "describe") == 0);
    }
}
