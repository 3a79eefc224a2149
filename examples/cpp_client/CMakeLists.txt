cmake_minimum_required(VERSION 3.20)
project(fit_line CXX)

find_package(shoal REQUIRED)

add_executable(fit_line fit_line.cc)
target_link_libraries(fit_line PRIVATE shoal::client)
