cmake_minimum_required(VERSION 3.20)
project(native LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)
# As projects look for cuDNN and NCCL, which CMake does not know.
find_library(PLAIN_LIBRARY curand REQUIRED)
find_path(PLAIN_HEADER curand.h REQUIRED)

add_library(launch STATIC ../../launch.cu)
set_property(TARGET launch PROPERTY POSITION_INDEPENDENT_CODE ON)

add_executable(versions versions.cpp)
target_link_libraries(versions CUDA::cublas CUDA::cuda_driver)
set_property(TARGET versions PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)

if(TARGET CUDA::cufft AND NOT EXISTS "${CUDAToolkit_LIBRARY_DIR}/libcufft.so")
    message(FATAL_ERROR "CMake found a cuFFT that the toolkit does not have")
endif()

install(TARGETS launch versions ARCHIVE DESTINATION lib)
