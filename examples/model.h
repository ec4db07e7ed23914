/* What the models here share: variants named on the command line, and a set of threads. */
#include <pthread.h>
#include <string.h>
#include <unthread.h>

#define OBSERVE(variable) unthread_observe(#variable, &(variable), sizeof(variable))

static inline bool has_word(char **argv, const char *word) {
    while (*++argv)
        if (strcmp(*argv, word) == 0) return true;
    return false;
}

/* "unfair" or "strong", or else weak. */
static inline unthread_fairness_t fairness_named(const char *word) {
    if (word && strcmp(word, "unfair") == 0) return UNTHREAD_UNFAIR;
    return word && strcmp(word, "strong") == 0 ? UNTHREAD_STRONG : UNTHREAD_WEAK;
}

static inline unthread_fairness_t fairness_among(char **argv) {
    if (has_word(argv, "unfair")) return UNTHREAD_UNFAIR;
    return has_word(argv, "strong") ? UNTHREAD_STRONG : UNTHREAD_WEAK;
}

/* Runs routine(0), routine(1) and so on, each in its own thread, to their ends. */
static inline void run_threads(int count, void *(*routine)(void *)) {
    pthread_t threads[16];
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, routine, (void *)(intptr_t)i);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}
