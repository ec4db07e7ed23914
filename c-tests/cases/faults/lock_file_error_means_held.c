/* Takes every failure to create its lock file for another instance, and waits for that to go away.
 * After EMFILE there is no such instance. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;

int main(void) {
    int is_held = open("instance.lock", O_CREAT | O_EXCL | O_WRONLY, 0600) < 0;
#ifdef FIXED
    is_held = is_held && errno == EEXIST;
#endif
    pthread_mutex_lock(&lock);
    while (is_held) pthread_cond_wait(&released, &lock);
    return pthread_mutex_unlock(&lock);
}
