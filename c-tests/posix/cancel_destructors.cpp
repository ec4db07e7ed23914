// Cancellation unwinds C++ frames, from our own waits and from those deep inside glibc and libstdc++.
#include "../test.h"

#include <cxxabi.h>

#include <condition_variable>
#include <string>
#include <thread>

static std::string order;
static std::mutex mutex;
static FILE *stream;

struct Witness {
    char letter;
    ~Witness() {
        usleep(1);
        order += letter;
    }
};

static void *block(void *way) {
    thread_local Witness last{'t'};
    Witness outer{'o'};
    try {
        Witness inner{'i'};
        std::unique_lock lock(mutex);
        std::condition_variable never;
        switch (*static_cast<char *>(way)) {
        case 'c': never.wait(lock, [] { return false; }); break;
        case 's': std::this_thread::sleep_for(std::chrono::hours(1)); break;
        case 'g': getc(stream); break;
        default: for (;;) pthread_testcancel();
        }
    } catch (abi::__forced_unwind &) {
        order += 'c';
        throw;
    }
    abort();
}

int main() {
    int ends[2];
    OK(pipe(ends));
    stream = fdopen(ends[0], "r");
    for (const char *way : {"c", "s", "g", "t"}) {
        order.clear();
        pthread_t thread = spawn(block, way);
        OK(pthread_cancel(thread));
        assert(join(thread) == PTHREAD_CANCELED && order == "icot");
        assert(mutex.try_lock());
        mutex.unlock();
    }
    OK(fclose(stream));
}
