cmake_minimum_required(VERSION 3.20)
project(report LANGUAGES CXX)
# Like ggml's, this default comes before CMake has looked at CUDAARCHS.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 75 89)
endif()
enable_language(CUDA)

add_library(report STATIC report.cu)
set_property(TARGET report PROPERTY POSITION_INDEPENDENT_CODE ON)
target_compile_options(report PRIVATE -use_fast_math -Xcompiler "-Wall -Wextra")
install(TARGETS report ARCHIVE DESTINATION lib)
