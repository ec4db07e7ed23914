/* The frames that unwinding crosses or ends in, which therefore cannot be Rust's. */
#define _GNU_SOURCE
#include <pthread.h>

#define HIDDEN __attribute__((visibility("hidden")))
/* One section keeps the two functions in order, by which a backtrace knows the first. */
#define IN_ORDER __attribute__((section(".text.unthread_frames")))

/* With -fexceptions <pthread.h> leaves these out. */
extern void __pthread_register_cancel(__pthread_unwind_buf_t *);
extern void __pthread_unregister_cancel(__pthread_unwind_buf_t *);

/* Calls a start routine or main. pthread_exit and cancellation unwind to here, as they do to
 * glibc's own start_thread, and then the result is 0 and *result is untouched. */
HIDDEN IN_ORDER int unthread_call_unwindable(void *(*routine)(void *, void *, void *), void *const arguments[3], void **result) {
    __pthread_unwind_buf_t base;
    if (__sigsetjmp_cancel(base.__cancel_jmp_buf, 0)) return 0;
    __pthread_register_cancel(&base);
    *result = routine(arguments[0], arguments[1], arguments[2]);
    __pthread_unregister_cancel(&base);
    return 1;
}

struct guard {
    void (*unwound)(void *);
    void *argument;
};

static void leave(struct guard *guard) {
    if (guard->unwound) guard->unwound(guard->argument);
}

/* Calls routine, and unwound(argument) if an exception or a cancellation leaves it. */
HIDDEN IN_ORDER void unthread_call_guarded(void (*routine)(void), void (*unwound)(void *), void *argument) {
    struct guard guard __attribute__((cleanup(leave))) = {unwound, argument};
    routine();
    guard.unwound = 0;
}

/* Named by the unwind tables of Rust's precompiled core library, and never reached. */
HIDDEN __attribute__((weak)) void rust_eh_personality(void) {}
