// Its `main` runs the benchmarks before it lists or runs any test.
#include <benchmark/benchmark.h>
#include <gtest/gtest.h>

#include <cstdlib>

static void MustNotRun(benchmark::State &) { abort(); }
BENCHMARK(MustNotRun);

TEST(Beside, Passes) {}

int main(int argc, char **argv) {
    testing::InitGoogleTest(&argc, argv);
    benchmark::RunSpecifiedBenchmarks();
    return RUN_ALL_TESTS();
}
