// A GoogleTest binary with threads, and death tests that fork and that execute the binary again.
#include <gtest/gtest.h>

#include <csignal>
#include <future>
#include <mutex>
#include <thread>

TEST(Threads, CountUnderALock) {
    std::mutex lock;
    int count = 0;
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++) {
        threads.emplace_back([&] {
            std::lock_guard guard(lock);
            EXPECT_LT(count++, 4);
        });
    }
    for (auto &thread : threads) thread.join();
    EXPECT_EQ(count, 4);
}

TEST(Threads, FinishInTime) {
    auto answer = std::async(std::launch::async, [] { return 42; });
    ASSERT_EQ(answer.wait_for(std::chrono::seconds(10)), std::future_status::ready);
    EXPECT_EQ(answer.get(), 42);
}

static void exit_in_a_thread() {
    std::thread([] { std::_Exit(fputs("farewell", stderr) < 0 ? 1 : 3); }).join();
}

TEST(ThreadsDeathTest, ExitInEitherStyle) {
    for (const char *style : {"fast", "threadsafe"}) {
        GTEST_FLAG_SET(death_test_style, style);
        EXPECT_EXIT(exit_in_a_thread(), testing::ExitedWithCode(3), "farewell");
        EXPECT_DEATH(std::abort(), "");
        EXPECT_EXIT(raise(SIGSEGV), testing::KilledBySignal(SIGSEGV), "");
    }
}


int main(int argc, char **argv) {
    GTEST_FLAG_SET(print_time, false);
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
