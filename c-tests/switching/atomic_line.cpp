// The deciding operations are inside <atomic>.
#include <atomic>
#include <cassert>
#include <thread>

static std::atomic<int> owners;

static void claim() {
    if (owners.load() == 0)
        owners.fetch_add(1);
}

int main() {
    std::thread first(claim), second(claim);
    first.join(), second.join();
    assert(owners == 1);
}
