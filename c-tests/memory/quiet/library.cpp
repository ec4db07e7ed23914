// Correct uses of the parts of libstdc++ that synchronise out of the instrumentation's sight.
#include <atomic>
#include <barrier>
#include <cassert>
#include <future>
#include <iostream>
#include <latch>
#include <locale>
#include <memory>
#include <mutex>
#include <semaphore>
#include <shared_mutex>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

template <class... Bodies> static void together(Bodies... bodies) { std::jthread threads[] = {std::jthread(bodies)...}; }

static void futures() {
    std::promise<std::vector<int>> early, late;
    auto first = early.get_future().share();
    auto second = late.get_future();
    auto read = [first] { assert(first.get().size() == 3); };
    together([&] { early.set_value({1, 2, 3}); }, [&] { late.set_value_at_thread_exit({4}); }, read, read,
             [&] { assert(second.get()[0] == 4); });
    assert(std::async(std::launch::async, [] { return std::string(40, 'x'); }).get().size() == 40);
}

// The promise's thread may drop the last reference to the result, inside libstdc++.
static void thread_exit() {
    std::promise<std::string> promise;
    auto future = promise.get_future();
    std::jthread setter([kept = std::move(promise)]() mutable { kept.set_value_at_thread_exit(std::string(50, 'x')); });
    assert(future.get().size() == 50);
}

static void exceptions() {
    struct Error {
        std::vector<int> details{1, 2};
    };
    auto handle = [error = std::make_exception_ptr(Error{})]() mutable {
        try {
            std::rethrow_exception(std::move(error));
        } catch (const Error &caught) {
            std::this_thread::yield();
            assert(caught.details[1] == 2);
        }
    };
    std::jthread one(handle), other(std::move(handle));
    try {
        std::async(std::launch::async, [] { throw std::runtime_error("no"); }).get();
    } catch (const std::exception &caught) {
        assert(caught.what()[0] == 'n');
    }
}

static void initialisers() {
    static std::once_flag once;
    static std::string greeting;
    auto use = [] {
        static const std::vector<int> table = (std::this_thread::yield(), std::vector<int>{1, 2, 3});
        thread_local std::string scratch(50, 'x');
        std::call_once(once, [] { greeting = "hello"; });
        assert(table[2] == 3 && greeting.size() == 5 && scratch[0] == 'x');
    };
    together(use, use, use);
}

static void pointers() {
    auto shared = std::make_shared<std::vector<int>>(4, 7);
    std::jthread owner([shared] { assert(shared->at(0) == 7); });
    std::jthread watcher([weak = std::weak_ptr(shared)] {
        if (auto alive = weak.lock()) assert(alive->at(1) == 7);
    });
    shared.reset();
}

static void atomic_pointers() {
    std::atomic<std::shared_ptr<int>> current{std::make_shared<int>(1)};
    auto read = [&] { assert(*current.load() > 0); };
    together(read, read, [&] { current.store(std::make_shared<int>(2)); });
}

// This fills a cache in the classic locale, as every std::regex does.
static void locales() {
    auto narrow = [] { assert(std::use_facet<std::ctype<char>>(std::locale()).narrow('a', 0) == 'a'); };
    together(narrow, narrow);
}

static void streams() {
    auto print = [] {
        std::ostringstream text;
        text << 1.5 << ' ' << 42 << std::string(100, '.');
        std::cout << text.str() << std::endl;
    };
    together(print, print);
}

static void waits() {
    int data[4] = {};
    std::latch latch(1);
    std::binary_semaphore semaphore(0);
    std::atomic<int> flag{0};
    std::barrier barrier(2);
    together(
        [&] {
            data[0] = 1, latch.count_down();
            data[1] = 1, semaphore.release();
            data[2] = 1, flag = 1, flag.notify_one();
            data[3] = 1, barrier.arrive_and_wait();
        },
        [&] {
            latch.wait(), data[0]++;
            semaphore.acquire(), data[1]++;
            flag.wait(0), data[2]++;
            barrier.arrive_and_wait(), data[3]++;
        });
}

int main(int argc, char **argv) {
    assert(argc == 2);
    const std::pair<std::string, void (*)()> parts[] = {{"futures", futures},   {"exceptions", exceptions},
        {"initialisers", initialisers}, {"pointers", pointers}, {"streams", streams}, {"waits", waits},
        {"thread-exit", thread_exit}, {"atomic-pointers", atomic_pointers}, {"locales", locales}};
    for (auto &[name, part] : parts) {
        if (name == argv[1]) return part(), 0;
    }
    return 2;
}
