/* What belongs to a thread stays with it across switches: TLS, errno, locale and rounding.

BEGIN_TEST_SPEC
["ok"]
END_TEST_SPEC
*/
#include "test.h"

#include <ctype.h>
#include <locale.h>
#include <netdb.h>
#include <xmmintrin.h>

static __thread int initialised = 42, zeroed;
static __thread _Alignas(256) char aligned[3000];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *keep_own_state(void *letter) {
    int own = *(char *)letter;
    unsigned rounding = own % 2 ? _MM_ROUND_DOWN : _MM_ROUND_TOWARD_ZERO;
    assert(initialised == 42 && zeroed == 0 && aligned[2999] == 0);
    assert((uintptr_t)aligned % 256 == 0 && toupper(own) == own - 'a' + 'A');
    assert(_MM_GET_ROUNDING_MODE() == _MM_ROUND_UP); /* inherited */

    pthread_t self = pthread_self();
    pid_t id = gettid();
    locale_t locale = own % 2 ? newlocale(LC_ALL_MASK, "C", 0) : LC_GLOBAL_LOCALE;
    assert(id != getpid() && uselocale(locale) == LC_GLOBAL_LOCALE);
    _MM_SET_ROUNDING_MODE(rounding);
    initialised = zeroed = aligned[2999] = errno = h_errno = own;

    OK(pthread_mutex_lock(&lock));
    sched_yield();
    OK(pthread_mutex_unlock(&lock));

    assert(initialised == own && zeroed == own && aligned[2999] == own);
    assert(errno == own && h_errno == own && uselocale(0) == locale);
    assert(_MM_GET_ROUNDING_MODE() == rounding);
    assert(pthread_equal(self, pthread_self()) && gettid() == id);
    return NULL;
}

int main(void) {
    initialised = zeroed = 1;
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    for_each_letter("abc", keep_own_state);
    /* These may get the blocks of the threads before them. */
    for_each_letter("de", keep_own_state);
    assert(initialised == 1 && zeroed == 1 && gettid() == getpid());
    printf("ok");
}
