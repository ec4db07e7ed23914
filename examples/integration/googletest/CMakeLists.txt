cmake_minimum_required(VERSION 3.20)
project(account CXX)

find_package(GTest REQUIRED)
find_package(Unthread REQUIRED)
enable_testing()

add_executable(account_test account_test.cpp)
target_link_libraries(account_test GTest::gtest_main)

# A search for each test: the fewer steps a run has, the sooner a bug shows.
foreach(test Account.Deposits Account.Withdrawals)
  unthread_add_test(NAME ${test} COMMAND account_test --gtest_filter=${test} SCHEDULES 500)
endforeach()
