// Adds up the numbers from 1 to `depth` by recursion, with scratch space at each level.
__device__ __noinline__ int sum_to(int level) {
    volatile int scratch[16];
    scratch[level % 16] = level;
    const int below = level > 1 ? sum_to(level - 1) : 0;
    return below + scratch[level % 16];
}

extern "C" __global__ void sum_levels(int* sums, int depth) {
    sums[threadIdx.x] = sum_to(depth);
}
