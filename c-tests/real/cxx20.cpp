// std::async, and the C++20 latch, barrier and semaphore, which wait on futexes.
#include <barrier>
#include <future>
#include <iostream>
#include <latch>
#include <semaphore>
#include <vector>

int main() {
    constexpr int workers = 4;
    std::latch started(workers);
    int phases = 0, total = 0;
    std::barrier phase(workers, [&]() noexcept { phases++; });
    std::binary_semaphore turn(1);
    std::vector<std::future<int>> results;
    for (int id = 0; id < workers; id++) {
        results.push_back(std::async(std::launch::async, [&, id] {
            started.arrive_and_wait();
            for (int round = 0; round < 3; round++) {
                turn.acquire();
                total += id;
                turn.release();
                phase.arrive_and_wait();
            }
            return id * id;
        }));
    }
    for (auto &result : results) std::cout << result.get() << ' ';
    std::cout << phases << ' ' << total << '\n';
}
