// sigprocmask(2): a bad pointer gives EFAULT. Abseil's AddressIsReadable and gperftools test addresses so.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
int main(void) {
    void *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    syscall(SYS_rt_sigprocmask, ~0, unreadable, NULL, 8);
    puts(strerror(errno));
    return errno != EFAULT;
}
