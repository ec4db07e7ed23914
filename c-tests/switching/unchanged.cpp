// Correct code of the kinds that patching could break. Two threads run each part, so that they switch inside it.
#include <sys/mman.h>

#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <execinfo.h>
#include <stdexcept>

#include "threads.h"

static volatile int shared;

struct Counted {
    int &count;
    ~Counted() { count += 1 + (shared & 0); }
};

[[gnu::noinline]] static void descend(int depth, int &unwound) {
    Counted counted{unwound};
    shared = depth;
    if (depth == 0) throw std::runtime_error("bottom");
    descend(depth - 1, unwound);
}

static void *throws(void *) {
    int unwound = 0;
    try {
        descend(3, unwound);
    } catch (const std::runtime_error &error) {
        assert(!strcmp(error.what(), "bottom"));
    }
    assert(unwound == 4);
    return nullptr;
}

// Values stay in x87 and vector registers across the accesses.
[[gnu::target_clones("avx512f", "avx2", "default")]] static void compute(int seed) {
    typedef int Vector __attribute__((vector_size(64)));
    Vector lanes = Vector{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} + seed;
    long double sum = seed;
    for (int round = 0; round < 8; round++) {
        int one = 1 + (shared >> 30);
        lanes += one, sum += one;
        shared = round;
    }
    assert(lanes[0] == seed + 8 && lanes[7] == seed + 15 && lanes[15] == seed + 23 && sum == seed + 8);
}

// With neither x87 nor the upper halves in use, the probes save the registers in another way.
[[gnu::target("avx512bw,avx512vl")]] static void keep_in_further_registers(int seed) {
    int low, high, mask;
    asm volatile(
        "vzeroupper; vmovd %3, %%xmm9; vmovd %3, %%xmm31; kmovd %3, %%k7; movl %3, %4; movl %3, %4;"
        "vmovd %%xmm9, %0; vmovd %%xmm31, %1; kmovd %%k7, %2"
        : "=&r"(low), "=&r"(high), "=&r"(mask)
        : "r"(seed), "m"(shared)
        : "xmm9", "xmm31", "k7", "memory");
    assert(low == seed && high == seed && mask == seed);
}

static void *keeps_registers(void *) {
    if (__builtin_cpu_supports("avx512bw")) keep_in_further_registers(static_cast<int>(pthread_self() >> 12 & 0xffff));
    return nullptr;
}

static void *computes(void *) {
    compute(static_cast<int>(pthread_self() >> 12 & 0xffff));
    return nullptr;
}

[[gnu::noinline]] static int through_table(int which) {
    switch (which) {
        case 0: return shared = 3, 10;
        case 1: return shared = shared + 1, 11;
        case 2: return (shared & 0) + 12;
        case 3: return shared = 7, 13;
        case 4: return (shared & 0) + (shared & 0) + 14;
        case 5: return shared = 9, 15;
        default: return -1;
    }
}

static void *jumps(void *) {
    static void *const labels[] = {&&again, &&done};
    volatile int which = 0;
again:
    assert(through_table(which) == 10 + which);
    which = which + 1;
    goto *labels[which == 6];
done:
    return nullptr;
}

[[gnu::noinline]] static void *innermost_caller() {
    void *frames[2];
    shared = backtrace(frames, 2);
    assert(frames[1] == __builtin_return_address(0));
    return frames[1];
}

static void *traces(void *) {
    auto caller = reinterpret_cast<uintptr_t>(innermost_caller());
    assert(caller - reinterpret_cast<uintptr_t>(traces) < 256);
    return nullptr;
}

static thread_local sigjmp_buf *escape;

[[gnu::noinline]] static void add_one(int *word) {
    ++*word;
}

// The handler sees the original instruction, and may return to it or jump away.
static void on_fault(int, siginfo_t *info, void *context) {
    auto instruction = static_cast<uintptr_t>(static_cast<ucontext_t *>(context)->uc_mcontext.gregs[REG_RIP]);
    assert(instruction - reinterpret_cast<uintptr_t>(add_one) < 64);
    if (escape) siglongjmp(*escape, 1);
    mprotect(info->si_addr, 4096, PROT_READ | PROT_WRITE);
}

static void *faults(void *) {
    auto page = static_cast<int *>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    sigjmp_buf target;
    if (!sigsetjmp(target, 1)) {
        escape = &target;
        add_one(page);
        assert(false);
    }
    escape = nullptr;
    add_one(page);
    assert(*page == 1);
    return nullptr;
}

static void *waits_for_cancellation(void *unwound) {
    Counted counted{*static_cast<int *>(unwound)};
    for (;;) shared = 1, pthread_testcancel();
}

static void *cancels(void *) {
    int unwound = 0;
    pthread_t thread;
    pthread_create(&thread, nullptr, waits_for_cancellation, &unwound);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
    assert(unwound == 1);
    return nullptr;
}

int main() {
    struct sigaction action = {};
    action.sa_sigaction = on_fault, action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, nullptr);
    void *frame;
    backtrace(&frame, 1);  // The first call loads a library.
    for (auto part : {keeps_registers, throws, computes, jumps, traces, faults, cancels}) together(part, part, nullptr);
}
