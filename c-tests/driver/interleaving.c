/* Prints the order in which three threads took their turns, so that nearly every schedule shows.
 * The argument is the number of turns for each; the default is six. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char order[64];
static int length, turns = 6;

static void *take_turns(void *name) {
    for (int turn = 0; turn < turns; turn++) {
        pthread_mutex_lock(&lock);
        order[length++] = *(char *)name;
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[3];
    if (argc > 1) turns = atoi(argv[1]);
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, take_turns, &"abc"[i]);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    fputs(order, stdout);
}
