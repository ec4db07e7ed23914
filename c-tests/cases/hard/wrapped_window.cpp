// One window among many std::threads whose locking all goes through one function. So every thread has the
// same start routine and every lock the same call site, and the reader is neither the first nor the last.
#include <cassert>
#include <mutex>
#include <thread>
#include <vector>

struct Cell {
    std::mutex mutex;
    int value = 0;
};

static Cell schema, rows, statistics;

[[gnu::noinline]] static int add(Cell &cell, int amount) {
    std::lock_guard<std::mutex> hold(cell.mutex);
    return cell.value += amount;
}

static void migrate() {
#ifdef FIXED
    add(rows, 1);
    add(schema, 1);
#else
    add(schema, 1);
    add(rows, 1);
#endif
}

static void query() {
    add(statistics, 1);
    if (add(schema, 0) > 0) assert(add(rows, 0) > 0);
}

int main() {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 60; i++) threads.emplace_back(i == 37 ? query : migrate);
}
