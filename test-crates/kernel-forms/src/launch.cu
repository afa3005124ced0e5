// Each host function returns a CUDA error code.
#define TRY(call) \
    if (cudaError_t status = (call); status != cudaSuccess) return status

constexpr int SIDE = 2048, TILE = 16, CELLS = SIDE * SIDE, REPEATS = 10;

// Loads PTX text or a fatbin, and runs its kernel `square` on the values.
extern "C" int run_image(const void *image, float *values, int count) {
    cudaLibrary_t library;
    cudaKernel_t kernel;
    float *on_device;
    void *arguments[] = {&on_device};
    TRY(cudaMalloc(&on_device, count * sizeof(float)));
    TRY(cudaMemcpy(on_device, values, count * sizeof(float), cudaMemcpyHostToDevice));
    TRY(cudaLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
    TRY(cudaLibraryGetKernel(&kernel, library, "square"));
    TRY(cudaLaunchKernel(static_cast<const void *>(kernel), dim3(1), dim3(count), arguments, 0, nullptr));
    TRY(cudaMemcpy(values, on_device, count * sizeof(float), cudaMemcpyDeviceToHost));
    TRY(cudaFree(on_device));
    return cudaLibraryUnload(library);
}

__device__ int cell() { return (blockIdx.y * TILE + threadIdx.y) * SIDE + blockIdx.x * TILE + threadIdx.x; }

__global__ void fill(float *out) { out[cell()] = 1; }

// Bound by memory.
__global__ void add(const float *in, float *out) { out[cell()] = in[cell()] + in[CELLS - 1 - cell()]; }

// Bound by arithmetic.
__global__ void multiply(const float *in, float *out) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    float sum = 0;
    for (int start = 0; start < SIDE; start += TILE) {
        left[y][x] = in[(blockIdx.y * TILE + y) * SIDE + start + x];
        right[y][x] = in[(start + y) * SIDE + blockIdx.x * TILE + x];
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    out[cell()] = sum;
}

// Runs one of the two on a matrix of ones. Gives the shortest of several times, and the result's last cell.
extern "C" int time_kernel(bool multiplies, float *milliseconds, float *last) {
    dim3 blocks(SIDE / TILE, SIDE / TILE), threads(TILE, TILE);
    float *in, *out;
    cudaEvent_t start, end;
    TRY(cudaMalloc(&in, CELLS * sizeof(float)));
    TRY(cudaMalloc(&out, CELLS * sizeof(float)));
    TRY(cudaEventCreate(&start));
    TRY(cudaEventCreate(&end));
    fill<<<blocks, threads>>>(in);
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        float took;
        TRY(cudaEventRecord(start));
        (multiplies ? multiply : add)<<<blocks, threads>>>(in, out);
        TRY(cudaGetLastError());
        TRY(cudaEventRecord(end));
        TRY(cudaEventSynchronize(end));
        TRY(cudaEventElapsedTime(&took, start, end));
        if (repeat == 0 || took < *milliseconds) *milliseconds = took;
    }
    TRY(cudaMemcpy(last, out + CELLS - 1, sizeof(float), cudaMemcpyDeviceToHost));
    TRY(cudaFree(in));
    return cudaFree(out);
}
