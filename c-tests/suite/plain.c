/* plain MODE: a test of no framework. Two threads race to be first, and MODE says what comes of that. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *first;

static void *arrive(void *name) {
    pthread_mutex_lock(&lock);
    if (!first) first = name;
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(int argc, char **argv) {
    /* Naming a framework's option does not make a program one of its binaries. */
    assert(argc <= 2 && "no --gtest_list_tests, --list-test-cases or --list_content" && (argc < 2 || *argv[1] != '-'));
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t other;
    pthread_create(&other, NULL, arrive, "other");
    arrive("main");
    pthread_join(other, NULL);
    printf("%s was first\n", first);

    char byte;
    if (!strcmp(mode, "hang")) return read(fileno(fopen(getenv("PIPE"), "r+")), &byte, 1);
    if (!strcmp(mode, "status")) return !strcmp(first, "other");
    if (!strcmp(mode, "set-up")) return access("ready", F_OK) || strcmp(getenv("GREETING"), "hello world");
    return atoi(mode);
}
