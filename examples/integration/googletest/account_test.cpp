#include <gtest/gtest.h>

#include <thread>

#include "../account.hpp"

TEST(Account, Opens) {
    EXPECT_EQ(Account().balance(), 10);
}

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
