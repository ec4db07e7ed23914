#include <gtest/gtest.h>

#include <mutex>
#include <thread>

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

TEST(Account, Deposits) {
    Account account;
    std::thread other([&] { account.deposit(1); });
    account.deposit(2);
    other.join();
    EXPECT_EQ(account.balance(), 13);
}

TEST(Account, Withdrawals) {
    Account account;
    std::thread other([&] { account.withdraw(7); });
    account.withdraw(7);
    other.join();
    EXPECT_GE(account.balance(), 0);
}
