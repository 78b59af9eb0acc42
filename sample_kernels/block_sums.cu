// Adds up each block's 128 values in shared memory. Each step needs the sums of the one before.
template <bool Wait, bool Everyone>
__device__ __forceinline__ void sum_block(const float* values, float* sums) {
    __shared__ float partial[128];
    const unsigned own = threadIdx.x;
    partial[own] = values[(blockIdx.x * 128) + own];
    if (Everyone || own < 64) __syncthreads();
    const float pair = partial[own] + partial[(own + 64) % 128];
    __syncthreads();
    partial[own] = pair;
    if (Wait) __syncthreads();
    if (own != 0) return;
    float total = 0;
    for (int k = 0; k < 64; ++k) total += partial[k];
    sums[blockIdx.x] = total;
}

extern "C" __global__ void block_sums(const float* values, float* sums) { sum_block<true, true>(values, sums); }

extern "C" __global__ void hasty_sums(const float* values, float* sums) { sum_block<false, true>(values, sums); }

extern "C" __global__ void uneven_sums(const float* values, float* sums) { sum_block<true, false>(values, sums); }
