__global__ void negate_kernel(float *values, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) values[index] = -values[index];
}

// Negates values that are already on the GPU, and returns a CUDA error code.
extern "C" int negate(float *on_device, int count) {
    negate_kernel<<<(count + 255) / 256, 256>>>(on_device, count);
    cudaError_t status = cudaGetLastError();
    return status == cudaSuccess ? cudaDeviceSynchronize() : status;
}
