#include <cstdio>
#include <initializer_list>
#include <cublas_v2.h>
#include <cuda.h>

extern "C" void report() {
    int cublas = 0;
    cublasGetProperty(MAJOR_VERSION, &cublas);
    const char *driver = "";
    cuGetErrorName(cuInit(0), &driver);
    for (int arch : {__CUDA_ARCH_LIST__}) std::printf("built for %d\n", arch);
    std::printf("cuBLAS %d, %s\n", cublas, driver);
}
