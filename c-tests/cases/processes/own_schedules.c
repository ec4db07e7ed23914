/* Processes that run the same code schedule their threads independently. With "exec", each is a new program. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int winner;

static void *compete(void *number) {
    int nobody = 0;
    atomic_compare_exchange_strong(&winner, &nobody, (int)(long)number);
    return NULL;
}

static int race(void) {
    pthread_t threads[2];
    for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, compete, (void *)(i + 1));
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    return winner;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "fork";
    if (strcmp(mode, "race") == 0) {
        /* Long enough for the other instance to start. */
        sleep(1);
        return race();
    }
    pid_t children[2];
    for (int i = 0; i < 2; i++) {
        if ((children[i] = fork()) != 0) continue;
        if (strcmp(mode, "exec") == 0) execl(argv[0], argv[0], "race", NULL);
        _exit(race());
    }
    for (int i = 0; i < 2; i++) {
        int status;
        waitpid(children[i], &status, 0);
        printf("%d", WEXITSTATUS(status));
    }
    printf("%d", race());
    return 0;
}
