// Passes each sample through a function that the host has chosen.
using Filter = float (*)(float);

__device__ float halve(float sample) { return sample / 2; }
__device__ float invert(float sample) { return -sample; }
__device__ Filter filters[] = {halve, invert};

extern "C" __global__ void apply_filter(float* samples, Filter filter) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    samples[i] = filter(samples[i]);
}
