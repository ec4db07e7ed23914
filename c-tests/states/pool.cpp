// A thread pool whose state is on the heap. Broken, its workers leave with jobs still queued.
#include <condition_variable>
#include <deque>
#include <iostream>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include <unthread.h>

struct Pool {
    std::mutex lock;
    std::condition_variable changed;
    std::deque<std::string> jobs;
    int queued = 0, done = 0;
    bool stopping = false;

    void work(bool broken) {
        for (;;) {
            std::unique_lock guard(lock);
            changed.wait(guard, [&] { return stopping || queued; });
            // Left to the destructor, both ways out could unlock at one position.
            if (broken ? stopping : !queued) return guard.unlock();
            std::cout << jobs.front() << std::endl;
            jobs.pop_front();
            queued--;
            done++;
        }
    }

    void submit() {
        std::lock_guard guard(lock);
        jobs.emplace_back(100, 'x');
        queued++;
        changed.notify_one();
    }

    void stop() {
        std::lock_guard guard(lock);
        stopping = true;
        changed.notify_all();
    }
};

int main(int argc, char **) {
    auto pool = std::make_unique<Pool>();
    int index = 0;
    unthread_observe("queued", &pool->queued, sizeof pool->queued);
    unthread_observe("done", &pool->done, sizeof pool->done);
    unthread_observe("stopping", &pool->stopping, sizeof pool->stopping);
    unthread_observe("index", &index, sizeof index);
    unthread_eventually("all done", [](void *pool) { return static_cast<Pool *>(pool)->done == 3; }, pool.get());

    std::vector<std::thread> workers;
    for (; index < 2; index++) workers.emplace_back(&Pool::work, pool.get(), argc > 1);
    for (index = 0; index < 3; index++) pool->submit();
    pool->stop();
    for (index = 0; index < 2; index++) workers[index].join();
}
