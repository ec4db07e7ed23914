cmake_minimum_required(VERSION 3.13)
project(counter C)

find_package(Threads REQUIRED)
find_package(Unthread REQUIRED)
enable_testing()

add_executable(counter ../../counter.c)
target_link_libraries(counter Threads::Threads)
unthread_add_test(NAME counter COMMAND counter SCHEDULES 10000)
