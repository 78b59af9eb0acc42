// Marks the bucket that each thread's number hashes to. The top bits of the hash choose it.
extern "C" __global__ void mark_buckets(int* buckets, unsigned shift) {
    const unsigned key = blockIdx.x * blockDim.x + threadIdx.x;
    buckets[(key * 2654435761U) >> shift] = 1;
}
