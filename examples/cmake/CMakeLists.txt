# cmake -S examples/cmake -B build -DCMAKE_HIP_COMPILER=fatcc -DGPU_TARGETS="gfx90a;gfx1030"
cmake_minimum_required(VERSION 3.21)
project(saxpy LANGUAGES HIP)

add_executable(saxpy ../saxpy.hip)
