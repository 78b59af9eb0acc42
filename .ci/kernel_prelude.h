// Declares what the sample kernels take from the CUDA toolkit, so that they can be linted without it.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))

using size_t = decltype(sizeof(0));

struct Index {
    unsigned x, y, z;
};
extern const __device__ Index threadIdx, blockIdx, blockDim;

struct alignas(16) float4 {
    float x, y, z, w;
};
__device__ float4 make_float4(float x, float y, float z, float w);
__device__ float sqrtf(float value);
__device__ void __assert_fail(const char* test, const char* file, unsigned line, const char* function);
