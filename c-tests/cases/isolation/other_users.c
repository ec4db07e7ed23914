/* A change to a real file shows wherever the file is in use, and objects in the kernel are private to a run.
 * The argument names a test. It starts from a folder with the files `old` and `tree/leaf`, which hold their own names,
 * and `twin` and `tree/twin`, which are hard links of `old`. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <mqueue.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void *nothing(void *unused) { return unused; }

/* What comes before this is in the snapshot. */
static void first_choice(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, nothing, NULL), pthread_join(thread, NULL);
}

static int reads(int fd, const char *text) {
    char found[64] = "";
    return read(fd, found, sizeof found - 1) >= 0 && strcmp(found, text) == 0;
}

static int holds(const char *path, const char *text) { return reads(open(path, O_RDONLY), text); }

static void put(const char *path, int flags, const char *text) {
    int fd = open(path, O_WRONLY | flags, 0644);
    assert(dprintf(fd, "%s", text) >= 0 && close(fd) == 0);
}

static struct stat about(const char *path) {
    struct stat status;
    assert(stat(path, &status) == 0);
    return status;
}

static nlink_t names_of(int fd) {
    struct stat status;
    assert(fstat(fd, &status) == 0);
    return status.st_nlink;
}

/* The child holds none of the parent's files, so it cannot know of them by itself. */
#define IN_CHILD(statements)                               \
    do {                                                   \
        int status;                                        \
        if (fork() == 0) {                                 \
            closefrom(3);                                  \
            statements;                                    \
            _exit(0);                                      \
        }                                                  \
        assert(wait(&status) > 0 && status == 0);          \
    } while (0)

static void appended_by_child(void) {
    int fd = open("tree/leaf", O_RDONLY), duplicate = dup(fd);
    assert(reads(fd, "leaf"));
    IN_CHILD(put("tree/leaf", O_APPEND, "+"));
    first_choice();
    assert(reads(fd, "+") && reads(duplicate, "") && names_of(fd) == 1);
}

static void removed_by_child(void) {
    int fd = open("tree/leaf", O_RDONLY);
    first_choice();
    IN_CHILD(put("tree/leaf", O_APPEND, "+"); put("next", O_CREAT, "next"); assert(rename("next", "tree/leaf") == 0));
    assert(reads(fd, "leaf+") && names_of(fd) == 0 && holds("tree/leaf", "next"));
}

static void moved_by_child(void) {
    int fd = open("tree/leaf", O_RDONLY), tree = open("tree", O_DIRECTORY);
    assert(chdir("tree") == 0);
    first_choice();
    IN_CHILD(assert(chdir("..") == 0 && rename("tree", "moved") == 0); put("moved/leaf", O_TRUNC, "new"));
    assert(reads(fd, "new") && holds("leaf", "new") && reads(openat(tree, "leaf", O_RDONLY), "new"));
    assert(strcmp(strrchr(get_current_dir_name(), '/'), "/moved") == 0);
}

static void hard_links(void) {
    int fd = open("tree/twin", O_RDONLY);
    first_choice();
    put("old", O_APPEND, "+");
    assert(about("old").st_nlink == 3 && holds("twin", "old+") && reads(fd, "old+") && names_of(fd) == 3);
    assert(unlink("old") == 0 && rename("tree", "moved") == 0 && about("twin").st_nlink == 2);
    put("moved/twin", O_TRUNC, "new");
    assert(holds("twin", "new") && about("twin").st_ino == about("moved/twin").st_ino);
}

static void hard_links_in_set_up(void) {
    assert(unlink("old") == 0);
    first_choice();
    put("twin", O_APPEND, "+");
    assert(holds("tree/twin", "old+") && about("twin").st_nlink == 2);
}

static void mappings(void) {
    const char *mapped[2];
    for (int index = 0; index < 2; index++) {
        int fd = open(index ? "tree/leaf" : "old", O_RDONLY);
        mapped[index] = mmap(NULL, 3, PROT_READ, MAP_SHARED, fd, 0), close(fd);
    }
    first_choice();
    assert(mapped[0][0] == 'o' && mapped[1][0] == 'l');
    put("twin", 0, "1");
    assert(mapped[0][0] == '1');
    IN_CHILD(put("tree/leaf", 0, "2"));
    assert(mapped[1][0] == '2');
}

static void watched(void) {
    struct inotify_event events[8];
    int watcher = inotify_init();
    first_choice();
    assert(inotify_add_watch(watcher, ".", IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE) > 0);
    put("tree/leaf", O_APPEND, "+"), put("old", O_APPEND, "+");
    size_t length = read(watcher, events, sizeof events);
    assert(length == sizeof *events + events->len && events->mask == IN_MODIFY);
}

static void new_files(void) {
    nlink_t links = about(".").st_nlink;
    first_choice();
    assert(mkdir("made", 0755) == 0 && mkdir("gone", 0755) == 0 && rename("gone", "tree/moved") == 0);
    assert(links == 1 || about(".").st_nlink == links + 1);
    put("made/file", O_CREAT, "");
    assert(about("made").st_dev == about(".").st_dev && about("made/file").st_dev == about("old").st_dev);
    assert(about("made").st_ino != about("made/file").st_ino);
}

/* Prints the ids that are left. */
static void kernel_objects(void) {
    enum { NEW = IPC_CREAT | IPC_EXCL | 0600 };
    key_t key = ftok(".", 'u');
    char name[32];
    snprintf(name, sizeof name, "/other-users-%x", key);
    assert(shmget(key, 0, 0) == -1 && errno == ENOENT && mq_open(name, O_RDONLY) == -1 && errno == ENOENT);
    int memory = shmget(key, 64, NEW), set = semget(key, 2, NEW), messages = msgget(key, NEW);
    struct mq_attr small = {.mq_maxmsg = 1, .mq_msgsize = 1};
    mqd_t queue = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &small);
    assert(memory >= 0 && set >= 0 && messages >= 0 && queue >= 0);
    first_choice();
    assert(msgget(key, NEW) == -1 && errno == EEXIST && shmget(key, 65, 0) == -1 && errno == EINVAL);
    IN_CHILD(*(char *)shmat(shmget(key, 1, IPC_CREAT), NULL, 0) = 'm'; assert(semget(key, 0, 0) == set);
             assert(mq_send(mq_open(name, O_WRONLY), "q", 1, 0) == 0));
    char got;
    assert(*(char *)shmat(memory, NULL, 0) == 'm' && mq_receive(queue, &got, 1, NULL) == 1 && got == 'q');
    struct msqid_ds status;
    assert(msgctl(messages, IPC_STAT, &status) == 0 && status.msg_perm.__key == key);
    assert(msgctl(messages, IPC_RMID, NULL) == 0 && msgget(key, 0) == -1 && errno == ENOENT);
    printf("shm %d\nshm %d\nsem %d\nmsg %d\n", memory, shmget(IPC_PRIVATE, 1, 0600), set, msgget(key, NEW));
}

static void stuck_semaphore(void) { semop(semget(ftok(".", 'u'), 1, IPC_CREAT | 0600), &(struct sembuf){.sem_op = -1}, 1); }

static void stuck_queue(void) {
    struct mq_attr small = {.mq_maxmsg = 1, .mq_msgsize = 1};
    mq_receive(mq_open("/other-users", O_RDWR | O_CREAT, 0600, &small), &(char){0}, 1, NULL);
}

static void inherited_lock(void) {
    int fd = open("old", O_RDONLY);
    if (fork() == 0) _exit(flock(fd, LOCK_EX));
    assert(wait(NULL) > 0 && flock(open("old", O_RDONLY), LOCK_EX | LOCK_NB) == -1);
}

int main(int argc, char **argv) {
#define TEST(name) if (argc > 1 && strcmp(argv[1], #name) == 0) return name(), 0;
    TEST(appended_by_child) TEST(removed_by_child) TEST(moved_by_child) TEST(hard_links) TEST(hard_links_in_set_up)
    TEST(mappings) TEST(watched) TEST(new_files) TEST(kernel_objects) TEST(inherited_lock)
    TEST(stuck_semaphore) TEST(stuck_queue)
    return 2;
}
