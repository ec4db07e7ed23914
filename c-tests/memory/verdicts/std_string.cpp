// Two threads assign to one string, which before C++20 happens wholly inside libstdc++.
#include <mutex>
#include <string>

#include "../together.h"

std::mutex lock;
std::string status;

static void report() {
    IF_FIXED(lock.lock());
    status = "still working"; /* races */
    IF_FIXED(lock.unlock());
}

int main() { TOGETHER(report, report); }
