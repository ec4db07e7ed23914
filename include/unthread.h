// Unthread's extensions, for C99 and C++. Generated from build/unthread.h.in; the manual is docs/states.md.
//
// A program that includes this also builds and runs without the library: steps
// do nothing, awaits poll and choices give 0.

#ifndef UNTHREAD_H
#define UNTHREAD_H

#include <errno.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef __cplusplus
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wold-style-cast"
extern "C" {
#endif

// `sysconf(UNTHREAD_ENTRY_BASE + entry)` is the address of that function, or -1 without the library.
#define UNTHREAD_ENTRY_BASE 1970172928

// Which endless behaviours count as possible.
typedef enum {
    // The thread may stop for ever.
    UNTHREAD_UNFAIR,
    // It moves if it stays enabled.
    UNTHREAD_WEAK,
    // It moves if it is enabled again and again.
    UNTHREAD_STRONG,
} unthread_fairness_t;

// The library's functions.
typedef enum {
    UNTHREAD_ENTRY_TEST,
    UNTHREAD_ENTRY_YIELD,
    UNTHREAD_ENTRY_CHOOSE,
    UNTHREAD_ENTRY_ASSUME,
    UNTHREAD_ENTRY_STEP,
    UNTHREAD_ENTRY_AWAIT,
    UNTHREAD_ENTRY_FAIRNESS,
    UNTHREAD_ENTRY_OBSERVE,
    UNTHREAD_ENTRY_FORGET,
    UNTHREAD_ENTRY_ALWAYS,
    UNTHREAD_ENTRY_EVENTUALLY,
    UNTHREAD_ENTRY_ALWAYS_EVENTUALLY,
    UNTHREAD_ENTRY_EVENTUALLY_ALWAYS,
    UNTHREAD_ENTRY_LEADS_TO,
    UNTHREAD_ENTRY_EVENT,
    UNTHREAD_ENTRY_RUN,
} unthread_entry_t;

// A condition on the program's state. It is called between steps, and must have no side effects.
typedef bool (*unthread_predicate)(void *arg);

// Asking sysconf finds the library whether it is preloaded, shared or static,
// where a weak symbol can be null although the library is there.
static __attribute__((noinline, unused, no_sanitize_thread)) long unthread_find_(unthread_entry_t entry) {
    int saved = errno;
    long address = sysconf(UNTHREAD_ENTRY_BASE + (int)entry);
    errno = saved;
    return address;
}

// Inlining, and the empty statement that prevents a tail call, make the caller's line the call site.
#define UNTHREAD_INLINE_ static __inline__ __attribute__((always_inline, artificial, unused))
#define UNTHREAD_CALL_(entry, use, result, parameters, arguments, otherwise) \
    long address_ = unthread_find_(UNTHREAD_ENTRY_##entry);                  \
    if (address_ == -1) {                                                    \
        otherwise;                                                           \
    } else {                                                                 \
        use((result(*) parameters)address_) arguments;                       \
        __asm__ __volatile__("");                                            \
    }
#define UNTHREAD_DO_(entry, parameters, arguments, otherwise) \
    UNTHREAD_CALL_(entry, (void), void, parameters, arguments, otherwise)

// Is Unthread in control?
UNTHREAD_INLINE_ bool unthread_test(void) {
    bool controlled;
    UNTHREAD_CALL_(TEST, controlled =, bool, (void), (), controlled = false)
    return controlled;
}

// A scheduling point.
UNTHREAD_INLINE_ void unthread_yield(void) {
    UNTHREAD_DO_(YIELD, (void), (), sched_yield())
}

// Any of 0 to n - 1, for inputs and faults. Not a scheduling point.
UNTHREAD_INLINE_ uint32_t unthread_choose(uint32_t n) {
    uint32_t chosen;
    UNTHREAD_CALL_(CHOOSE, chosen =, uint32_t, (uint32_t), (n), chosen = 0)
    return chosen;
}

// If the condition is false, drops this run with status 51: it is neither a pass nor a failure.
UNTHREAD_INLINE_ void unthread_assume(bool condition) {
    UNTHREAD_DO_(ASSUME, (bool), (condition), if (!condition) exit(51))
}

// A named scheduling point. All steps and yields conflict with each other.
UNTHREAD_INLINE_ void unthread_step(const char *label) {
    UNTHREAD_DO_(STEP, (const char *), (label), (void)0)
}

// A step that is enabled only while ready(arg) holds.
UNTHREAD_INLINE_ void unthread_await(const char *label, unthread_predicate ready, void *arg) {
    UNTHREAD_DO_(AWAIT, (const char *, unthread_predicate, void *), (label, ready, arg),
                 while (ready && !ready(arg)) unthread_yield())
}

// Applies to the caller's steps from now on. Threads start weakly fair.
UNTHREAD_INLINE_ void unthread_fairness(unthread_fairness_t f) {
    UNTHREAD_DO_(FAIRNESS, (unthread_fairness_t), (f), (void)0)
}

// Makes these bytes part of the state. The program promises that the observed bytes,
// each thread's position and the synchronisation objects decide its future.
UNTHREAD_INLINE_ void unthread_observe(const char *name, const volatile void *at, size_t size) {
    UNTHREAD_DO_(OBSERVE, (const char *, const volatile void *, size_t), (name, at, size), (void)0)
}

// Takes them out again. A thread's observed locals are also forgotten when it ends.
// Given an atomic variable that is not observed, keeps that out of the state.
UNTHREAD_INLINE_ void unthread_forget(const volatile void *at) {
    UNTHREAD_DO_(FORGET, (const volatile void *), (at), (void)0)
}

// p holds in every state.
UNTHREAD_INLINE_ void unthread_always(const char *name, unthread_predicate p, void *arg) {
    UNTHREAD_DO_(ALWAYS, (const char *, unthread_predicate, void *), (name, p, arg), (void)0)
}

// p holds in some state of every fair behaviour.
UNTHREAD_INLINE_ void unthread_eventually(const char *name, unthread_predicate p, void *arg) {
    UNTHREAD_DO_(EVENTUALLY, (const char *, unthread_predicate, void *), (name, p, arg), (void)0)
}

// p holds again and again.
UNTHREAD_INLINE_ void unthread_always_eventually(const char *name, unthread_predicate p, void *arg) {
    UNTHREAD_DO_(ALWAYS_EVENTUALLY, (const char *, unthread_predicate, void *), (name, p, arg), (void)0)
}

// From some point on, p holds for good.
UNTHREAD_INLINE_ void unthread_eventually_always(const char *name, unthread_predicate p, void *arg) {
    UNTHREAD_DO_(EVENTUALLY_ALWAYS, (const char *, unthread_predicate, void *), (name, p, arg), (void)0)
}

// Whenever p holds, q holds then or later.
UNTHREAD_INLINE_ void unthread_leads_to(const char *name, unthread_predicate p, unthread_predicate q, void *arg) {
    UNTHREAD_DO_(LEADS_TO, (const char *, unthread_predicate, unthread_predicate, void *), (name, p, q, arg), (void)0)
}

// An event of this thread for `unthread check`, with comma-separated propositions.
UNTHREAD_INLINE_ void unthread_event(const char *propositions) {
    UNTHREAD_DO_(EVENT, (const char *), (propositions), (void)0)
}

// For in-process fuzzers: runs body(arg) and its threads with choices from the bytes, then without preemption.
// Returns 0 or the status of a stop (41 and up), and can be called again either way: threads left over are
// abandoned and their locks freed. Memory is not restored, and a failed assertion or a crash is the process's own.
// In a program that uses it, everything outside the call goes to glibc.
UNTHREAD_INLINE_ int unthread_run(void (*body)(void *), void *arg, const uint8_t *entropy, size_t size) {
    // This note tells the library, before main, to leave the rest of the process alone.
    __asm__ __volatile__(".pushsection .note.unthread, \"a\", @note\n.balign 4\n.long 9, 0, 1\n"
                         ".asciz \"Unthread\"\n.balign 4\n.popsection");
    int status = 0;
    UNTHREAD_CALL_(RUN, status =, int, (void (*)(void *), void *, const uint8_t *, size_t), (body, arg, entropy, size),
                   body(arg))
    return status;
}

#undef UNTHREAD_DO_
#undef UNTHREAD_CALL_
#undef UNTHREAD_INLINE_

#ifdef __cplusplus
}
#pragma GCC diagnostic pop
#endif

#endif
