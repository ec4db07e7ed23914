cmake_minimum_required(VERSION 3.13)
project(linking C)
find_package(Unthread 0.1 REQUIRED)

# As on distributions whose compilers do this by default.
add_link_options("LINKER:--as-needed")
foreach(way Header Shared Static)
  add_executable(${way} in_control.c)
  target_link_libraries(${way} Unthread::${way})
endforeach()
