/* Two children, each with two threads, write to one pipe, so that the output shows the order of processes and of threads.
 * The schedule beside it was made from it; do not change it. */
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int ends[2];

static void *note(void *letter) {
    for (int round = 0; round < 2; round++) {
        if (write(ends[1], letter, 1) != 1) _exit(2);
    }
    return NULL;
}

int main(void) {
    if (pipe(ends) != 0) return 2;
    for (int child = 0; child < 2; child++) {
        if (fork() != 0) continue;
        char *letters = child ? "cd" : "ab";
        pthread_t threads[2];
        for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, note, letters + i);
        for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
        _exit(0);
    }
    while (wait(NULL) > 0) {}
    char order[9] = "";
    if (read(ends[0], order, 8) != 8 || write(1, order, 8) != 8) return 2;
    return strncmp(order, "bcad", 4) == 0;
}
