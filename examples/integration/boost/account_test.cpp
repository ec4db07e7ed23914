#define BOOST_TEST_MODULE account
#define BOOST_TEST_DYN_LINK
#include <boost/test/unit_test.hpp>

#include <thread>

#include "../account.hpp"

BOOST_AUTO_TEST_CASE(opens) {
    BOOST_TEST(Account().balance() == 10);
}

BOOST_AUTO_TEST_CASE(deposits) {
    Account account;
    std::thread other([&] { account.deposit(1); });
    account.deposit(2);
    other.join();
    BOOST_TEST(account.balance() == 13);
}

BOOST_AUTO_TEST_CASE(withdrawals) {
    Account account;
    std::thread other([&] { account.withdraw(7); });
    account.withdraw(7);
    other.join();
    BOOST_TEST(account.balance() >= 0);
}
