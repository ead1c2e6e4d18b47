cmake_minimum_required(VERSION 3.22)
project(cooling LANGUAGES CXX)

find_package(fp64sim 0.1 REQUIRED)
add_executable(cooling cooling.cpp)
target_link_libraries(cooling PRIVATE fp64sim::fp64sim)
