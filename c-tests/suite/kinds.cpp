// A GoogleTest binary with a test for each result of `unthread test`.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cassert>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace {

std::mutex lock;
int counter;

void add(bool atomically) {
    std::unique_lock held(lock);
    int seen = counter;
    if (!atomically) held.unlock(), held.lock();
    counter = seen + 1;
}

void add_twice(bool atomically) {
#ifdef CHANGED
    lock.lock(), lock.unlock();
#endif
    std::thread other(add, atomically);
    add(atomically);
    other.join();
    assert(counter == 2);
}

TEST(Kind, Passes) { add_twice(true); }
TEST(Kind, Fails) { add_twice(getenv("FIXED")); }
TEST(Kind, FailsAlike) { add_twice(getenv("FIXED")); }
TEST(Kind, Alone) { add(false); }
TEST(Kind, Broken) {
    add_twice(true);
    ADD_FAILURE() << "always";
}
TEST(Kind, Skips) { GTEST_SKIP(); }
TEST(Kind, DISABLED_Off) { abort(); }
TEST(Kind, FailsOnlyUnderUnthread) {
    add_twice(true);
    EXPECT_EQ(getenv("UNTHREAD_CHANNEL"), nullptr);
}
TEST(Kind, StartsStatic) { EXPECT_EQ(system("\"$STATIC\""), 0); }

// Fails in the first process that runs it. The test gives it a pipe that holds one byte.
TEST(Kind, FailsOnce) {
    FILE *pipe = fopen(getenv("PIPE"), "r+");
    ASSERT_NE(pipe, nullptr);
    char bytes[2];
    ASSERT_EQ(write(fileno(pipe), "x", 1), 1);
    EXPECT_EQ(read(fileno(pipe), bytes, 2), 1);
}

class Sized : public testing::TestWithParam<int> {};
TEST_P(Sized, Passes) { EXPECT_GT(GetParam(), 0); }
INSTANTIATE_TEST_SUITE_P(All, Sized, testing::Values(1, 2));

}  // namespace

int main(int argc, char **argv) {
    if (const char *mode = getenv("LISTING")) mode[0] == 'c' ? abort() : mode[0] == 's' ? exit(77) : (void)pause();
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
