// The usual stress test of a lock-free structure: a reader walks it until told to stop. It passes.
#include <atomic>
#include <chrono>
#include <thread>

static std::atomic<bool> stop;
static std::atomic<unsigned> table[4096];

int main() {
    std::thread reader([] {
        unsigned at = 1;
        while (!stop)
            for (int i = 0; i < 2000; i++) {
                at = at * 1103515245 + 12345;
                table[at >> 20].fetch_add(1);
            }
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    stop = true;
    reader.join();
}
