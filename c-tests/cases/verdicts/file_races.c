/* Threads that share nothing in memory can still race through files and descriptors. FIXED makes each task atomic. */
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void Task(void);

static void make_folder(void) {
    if (access("folder", F_OK) != 0) assert(mkdir("folder", 0777) == 0);
}

static int read_count(void) {
    int count = 0;
    FILE *file = fopen("count", "r");
    if (file == NULL) return 0;
    if (fscanf(file, "%d", &count) != 1) count = 0;
    fclose(file);
    return count;
}

static void add_one(void) {
    int count = read_count();
    FILE *file = fopen("count", "w");
    fprintf(file, "%d", count + 1);
    fclose(file);
}

static void make_private_pipe(void) {
    int ends[2];
    assert(pipe(ends) == 0);
    for (int i = 0; i < 2; i++) fcntl(ends[i], F_SETFD, FD_CLOEXEC);
}

static int count_inheritable(void) {
    int count = 0;
    for (int fd = 3; fd < 16; fd++) count += fcntl(fd, F_GETFD) == 0;
    return count;
}

static int inheritable_at_start;

static void start_child(void) {
    int status;
    if (fork() == 0) _exit(count_inheritable() != inheritable_at_start);
    assert(wait(&status) > 0 && status == 0);
}

// A child that another thread forks meanwhile keeps the script open for writing, and running it then gives ETXTBSY.
static void write_and_run_script(void) {
    static const char text[] = "#!/bin/sh\n";
    int status, fd = open("script", O_WRONLY | O_CREAT | O_CLOEXEC, 0755);
    assert(write(fd, text, strlen(text)) > 0 && close(fd) == 0);
    pid_t child = fork();
    if (child == 0) _exit(execl("./script", "script", NULL));
    assert(waitpid(child, &status, 0) == child && status == 0);
}

static void run_other_program(void) {
    pid_t child = fork();
    if (child == 0) _exit(execl("/bin/true", "true", NULL));
    assert(waitpid(child, NULL, 0) == child);
}

static int shared_file;

static void skip_byte(void) { lseek(shared_file, 1, SEEK_SET); }

static void read_first_byte(void) {
    char byte;
    assert(read(shared_file, &byte, 1) == 1 && byte == 0x7f);
}

static void look_at_mask(void) { umask(umask(0)); }

static void make_masked_file(void) {
    struct stat status;
    assert(fstat(open("masked", O_CREAT | O_WRONLY, 0666), &status) == 0 && (status.st_mode & 022) == 0);
}

static void *perform(void *task) {
#ifdef FIXED
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    (*(Task **)task)();
    pthread_mutex_unlock(&lock);
#else
    (*(Task **)task)();
#endif
    return NULL;
}

static void at_once(Task *first, Task *second) {
    Task *tasks[2] = {first, second};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, perform, &tasks[i]);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}

int main(int argc, char **argv) {
    assert(argc == 2);
    if (strcmp(argv[1], "mkdir") == 0) {
        at_once(make_folder, make_folder);
    } else if (strcmp(argv[1], "stdio") == 0) {
        at_once(add_one, add_one);
        assert(read_count() == 2);
    } else if (strcmp(argv[1], "seek") == 0) {
        shared_file = open(argv[0], O_RDONLY);
        at_once(read_first_byte, skip_byte);
    } else if (strcmp(argv[1], "umask") == 0) {
        umask(022);
        at_once(make_masked_file, look_at_mask);
    } else if (strcmp(argv[1], "script") == 0) {
        at_once(write_and_run_script, run_other_program);
    } else {
        inheritable_at_start = count_inheritable();
        at_once(make_private_pipe, start_child);
    }
    return 0;
}
