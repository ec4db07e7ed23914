/* An unrelated lock orders the two writes, unless the second thread gets it first. */
#include <unistd.h>

#include "../together.h"

pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
int lines, state;

static int log_line(void) {
    pthread_mutex_lock(&log_lock);
    int earlier = lines++;
    pthread_mutex_unlock(&log_lock);
    return earlier;
}

static void first(void) {
    state = 1; /* races */
    log_line();
}

static void second(void) {
    usleep(20000);
    if (log_line() || BROKEN_OR_FIXED(1, 0)) state = 2; /* races */
}

int main(void) { TOGETHER(first, second); }
