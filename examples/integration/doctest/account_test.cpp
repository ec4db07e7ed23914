#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <thread>

#include "../account.hpp"

TEST_CASE("an account opens") {
    CHECK(Account().balance() == 10);
}

TEST_CASE("deposits, from two threads") {
    Account account;
    std::thread other([&] { account.deposit(1); });
    account.deposit(2);
    other.join();
    CHECK(account.balance() == 13);
}

TEST_CASE("withdrawals, from two threads") {
    Account account;
    std::thread other([&] { account.withdraw(7); });
    account.withdraw(7);
    other.join();
    CHECK(account.balance() >= 0);
}
