// Adds up each group of four samples, with one 16-byte load.
extern "C" __global__ void sum_quads(const float* samples, float* sums) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const float4 quad = reinterpret_cast<const float4*>(samples)[i];
    sums[i] = quad.x + quad.y + quad.z + quad.w;
}
