// Replaces each variance with its square root.
#include <cassert>

extern "C" __global__ void take_roots(float* variances) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    assert(variances[i] >= 0);
    variances[i] = sqrtf(variances[i]);
}
