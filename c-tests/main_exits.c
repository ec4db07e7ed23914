/* After pthread_exit from main the process lives on, and its last thread runs the exit handlers.

BEGIN_TEST_SPEC
["ab.", "ba."]
END_TEST_SPEC
*/
#include "test.h"

static pthread_t main_thread;

static void print_full_stop(void) { putchar('.'); }

static void *outlive_main(void *letter) {
    if (*(char *)letter == 'a') assert(join(main_thread) == &main_thread);
    putchar(*(char *)letter);
    return NULL;
}

int main(void) {
    main_thread = pthread_self();
    OK(atexit(print_full_stop));
    spawn(outlive_main, "a");
    spawn(outlive_main, "b");
    pthread_exit(&main_thread);
}
