/* A parent and two children, each with threads of its own, so that the output shows the schedule of every process.
 * The files beside it were made from it; do not change it. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char order[8];
static size_t length;

static void *note(void *letter) {
    for (int round = 0; round < 3; round++) {
        pthread_mutex_lock(&lock);
        order[length++] = *(char *)letter;
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static int print_order(char *letters) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, note, letters + i);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    order[length++] = ' ';
    return write(1, order, length) < 0;
}

/* With an argument, the children run at the same time. */
int main(int argc, char **argv) {
    (void)argv;
    for (int child = 0; child < 2; child++) {
        if (fork() == 0) _exit(print_order(child ? "cd" : "ab"));
        if (argc == 1) wait(NULL);
    }
    while (wait(NULL) > 0) {}
    return print_order("xy");
}
