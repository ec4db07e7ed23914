/* Takes every nonzero result of fork for a child's id, so after EAGAIN it waits for a child that does not exist. */
#include <assert.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    pid_t child = fork();
    if (child == 0) _exit(0);
#ifdef FIXED
    if (child < 0) return 0;
#endif
    assert(waitpid(child, NULL, 0) > 0);
    return 0;
}
