/* The threads, locks, futures and atomic waits of the C++ library.

BEGIN_TEST_SPEC
["ab", "ba"]
END_TEST_SPEC
*/
#include "test.h"

#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <thread>

using namespace std::chrono_literals;

static void locks_time_out() {
    std::timed_mutex timed;
    std::shared_timed_mutex shared;
    std::scoped_lock both(timed, shared);
    std::thread([&] {
        assert(!timed.try_lock_for(1ms));
        assert(!shared.try_lock_shared_until(std::chrono::system_clock::now() + 1ms));
    }).join();
}

static void futures_deliver() {
    std::promise<int> promise;
    auto doubled = std::async(std::launch::async, [&] { return 2 * promise.get_future().get(); });
    assert(doubled.wait_for(1ms) == std::future_status::timeout);
    promise.set_value(21);
    assert(doubled.wait_for(1h) == std::future_status::ready && doubled.get() == 42);
}

static void stop_request_ends_a_wait() {
    std::mutex mutex;
    std::condition_variable_any never_notified;
    std::jthread waiter([&](std::stop_token stop) {
        std::unique_lock held(mutex);
        assert(!never_notified.wait(held, stop, [] { return false; }));
    });
}

static void opposite_lock_orders_are_safe() {
    std::mutex left, right;
    std::atomic<bool> go;
    auto print = [&](std::mutex *first, std::mutex *second, char letter) {
        go.wait(false);
        std::scoped_lock both(*first, *second);
        putchar(letter);
    };
    std::jthread a(print, &left, &right, 'a'), b(print, &right, &left, 'b');
    go = true;
    go.notify_all();
}

int main() {
    locks_time_out();
    futures_deliver();
    stop_request_ends_a_wait();
    opposite_lock_orders_are_safe();
}
