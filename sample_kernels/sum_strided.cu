// Each thread adds up every `step`-th value, starting from its own.
extern "C" __global__ void sum_strided(const float* values, float* sums, int count, int step) {
    float total = 0;
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < count; i += step) total += values[i];
    sums[threadIdx.x] = total;
}
