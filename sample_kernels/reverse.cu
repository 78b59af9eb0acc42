// Reverses a row in place, by way of shared memory whose size the launch gives.
extern "C" __global__ void reverse(double* row) {
    extern __shared__ double staged[];
    staged[threadIdx.x] = row[threadIdx.x];
    __syncthreads();
    row[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}
