/* A try fails exactly while another thread is inside.

BEGIN_TEST_SPEC
["a", "b", "ab", "ba"]
END_TEST_SPEC
*/
#include "test.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *try_to_print(void *letter) {
    int result = pthread_mutex_trylock(&lock);
    if (result == EBUSY) return NULL;
    OK(result);
    putchar(*(char *)letter);
    OK(pthread_mutex_unlock(&lock));
    return NULL;
}

int main(void) { for_each_letter("ab", try_to_print); }
