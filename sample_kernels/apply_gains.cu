// Multiplies each sample by its channel's gain. The host sets `gains` before the launch.
__device__ const float* gains;

extern "C" __global__ void apply_gains(float* samples) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    samples[i] *= gains[threadIdx.x];
}
