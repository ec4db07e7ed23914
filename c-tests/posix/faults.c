/* Threads handle their own faults: on alternate stacks, by jumping out, and by repairing the cause. */
#include "../test.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

enum { ALTERNATE = 1 << 17 };
static __thread sigjmp_buf escape;
static __thread char *alternate, *guarded;

static void on_fault(int number, siginfo_t *info, void *context) {
    stack_t stack;
    OK(sigaltstack(NULL, &stack));
    assert(context && stack.ss_flags == SS_ONSTACK && (size_t)((char *)&stack - alternate) < ALTERNATE);
    sched_yield();
    if (number == SIGSEGV && info->si_addr == guarded) OK(mprotect(guarded, 1, PROT_READ | PROT_WRITE));
    else siglongjmp(escape, number);
}

static int overflow(volatile char *outer) {
    volatile char frame[1024] = {0};
    return *outer ? 0 : overflow(frame) + frame[1];
}

static void *provoke(void *arg) {
    stack_t stack;
    OK(sigaltstack(NULL, &stack));
    RETURNS(SS_DISABLE, stack.ss_flags);
    alternate = malloc(ALTERNATE);
    OK(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = ALTERNATE}, NULL));
    guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *(volatile char *)guarded = 1;
    for (volatile int round = 0; round < 2; round++) {
        if (!sigsetjmp(escape, 1)) overflow(&(char){0}), abort();
        if (!sigsetjmp(escape, 1)) raise(SIGUSR1), abort();
    }
    return arg;
}

int main(void) {
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    OK(sigaction(SIGSEGV, &action, NULL));
    OK(sigaction(SIGUSR1, &action, NULL));
    pthread_attr_t small;
    OK(pthread_attr_init(&small));
    OK(pthread_attr_setstacksize(&small, 1 << 18));
    OK(pthread_setattr_default_np(&small));
    for_each_letter("ab", provoke);
}
