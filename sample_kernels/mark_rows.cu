// Marks the first byte of each row of a very wide image, with a 32-bit and a 64-bit index.
extern "C" __global__ void mark_rows(char* image, int width) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    image[row * width] = 1;
}

extern "C" __global__ void mark_rows_wide(char* image, int width) {
    const long long row = blockIdx.x * blockDim.x + threadIdx.x;
    image[row * width] = 1;
}
