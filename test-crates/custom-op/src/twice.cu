// The operator's CUDA form. Nothing calls into this file: it registers itself.
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/library.h>

__global__ void twice_kernel(float *values, int64_t count) {
    int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (index < count) values[index] *= 2;
}

static at::Tensor twice_cuda(const at::Tensor &input) {
    c10::cuda::CUDAGuard guard(input.device());
    at::Tensor output = input.clone(at::MemoryFormat::Contiguous);
    int64_t count = output.numel();
    if (count > 0) {
        twice_kernel<<<(count + 255) / 256, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(output.data_ptr<float>(), count);
        C10_CUDA_KERNEL_LAUNCH_CHECK();
    }
    return output;
}

TORCH_LIBRARY_IMPL(example, CUDA, library) { library.impl("twice", &twice_cuda); }
