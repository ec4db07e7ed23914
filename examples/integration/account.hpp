// The class that the C++ projects here test.
#pragma once

#include <mutex>

class Account {
public:
    int balance() {
        std::lock_guard<std::mutex> held(lock_);
        return balance_;
    }

    void deposit(int amount) {
        std::lock_guard<std::mutex> held(lock_);
        balance_ += amount;
    }

    // The bug: the balance can change between the check and the deposit.
    void withdraw(int amount) {
        if (balance() >= amount) deposit(-amount);
    }

private:
    std::mutex lock_;
    int balance_ = 10;
};
