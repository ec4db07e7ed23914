cmake_minimum_required(VERSION 3.20)
project(account CXX)

find_package(GTest REQUIRED)
enable_testing()

add_compile_options(-g)
add_executable(account_test account_test.cpp)
target_link_libraries(account_test GTest::gtest_main)
add_test(NAME account COMMAND account_test)
