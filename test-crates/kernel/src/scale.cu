__global__ void scale_kernel(float *values, int count, float factor) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) values[index] *= factor;
}

// Scales the values on the GPU, and returns a CUDA error code.
extern "C" int scale(float *values, int count, float factor) {
    size_t size = count * sizeof(float);
    float *on_device = nullptr;
    cudaError_t status = cudaMalloc(&on_device, size);
    if (status == cudaSuccess) status = cudaMemcpy(on_device, values, size, cudaMemcpyHostToDevice);
    if (status == cudaSuccess) {
        scale_kernel<<<(count + 255) / 256, 256>>>(on_device, count, factor);
        status = cudaGetLastError();
    }
    if (status == cudaSuccess) status = cudaMemcpy(values, on_device, size, cudaMemcpyDeviceToHost);
    cudaFree(on_device);
    return status;
}
