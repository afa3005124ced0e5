extern "C" __global__ void square(float *values) { values[threadIdx.x] *= values[threadIdx.x]; }
