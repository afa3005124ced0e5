#include <cuda_fp16.h>

__global__ void fill(__half *value) { *value = __float2half(1.0f); }

// Launches a kernel, and names the result.
extern "C" const char *launch() {
    __half *value = nullptr, copy;
    cudaMalloc(&value, sizeof *value);
    fill<<<1, 1>>>(value);
    cudaMemcpy(&copy, value, sizeof copy, cudaMemcpyDeviceToHost);
    cudaError_t error = cudaGetLastError();
    return error == cudaSuccess && __half2float(copy) != 1.0f ? "a wrong value" : cudaGetErrorName(error);
}
