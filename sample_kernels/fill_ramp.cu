// Writes 0, 1, 2 and so on.
extern "C" __global__ void fill_ramp(int count, float* out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = i;
}
