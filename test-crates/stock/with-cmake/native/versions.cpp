#include <cstdio>
#include <cublas_v2.h>
#include <cuda.h>

int main() {
    int cublas = 0, driver = 0;
    cublasGetProperty(MAJOR_VERSION, &cublas);
    cuDriverGetVersion(&driver);
    std::printf("cuBLAS %d, driver %d\n", cublas, driver);
}
