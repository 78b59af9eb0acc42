// Kernels for `--check`. Those with a `mistake` parameter are correct when it is 0.
#include <cooperative_groups.h>

#define KERNEL extern "C" __global__ void

KERNEL reverse_hastily(float* data) {
    __shared__ float tile[128];
    tile[threadIdx.x] = data[threadIdx.x];  // first: reverse
    data[threadIdx.x] = tile[127 - threadIdx.x];  // second: reverse
}

KERNEL swap_neighbours(float* data, int mistake) {
    __shared__ float tile[64];
    tile[threadIdx.x] = data[threadIdx.x];
    if (mistake == 0) __syncwarp();
    data[threadIdx.x] = tile[threadIdx.x ^ 1U];
}

KERNEL tally(const int* votes, int* totals, int mistake) {
    int* total = &totals[votes[(blockIdx.x * blockDim.x) + threadIdx.x]];
    if (mistake == 0) {
        atomicAdd(total, 1);
    } else {
        *total += 1;
    }
}

KERNEL raise_flag(int* flag, int mistake) { *flag = mistake == 0 ? 1 : static_cast<int>(blockIdx.x); }

KERNEL own_bytes(unsigned char* bytes) { bytes[threadIdx.x] += threadIdx.x; }

KERNEL multiply_by_swapping(unsigned* product) {
    unsigned old = *product;
    unsigned seen = 0;
    do {
        seen = old;
        old = atomicCAS(product, seen, seen * 3);
    } while (old != seen);
}

KERNEL last_block_sums(float* partial, unsigned* done, float* total, int mistake) {
    if (mistake == 2) __threadfence();
    partial[blockIdx.x] = static_cast<float>(blockIdx.x);
    if (mistake == 0) __threadfence();
    if (mistake == 3) __threadfence_block();
    if (atomicAdd(done, 1) != gridDim.x - 1) return;
    for (unsigned k = 0; k < gridDim.x; ++k) *total += partial[k];
    *done = 0;
}

KERNEL own_scratch(int* out) {
    int* scratch = static_cast<int*>(malloc(2 * sizeof(int)));
    scratch[0] = scratch[1] = static_cast<int>(threadIdx.x);
    out[threadIdx.x] = scratch[out[threadIdx.x]];
    free(scratch);
}

KERNEL accumulate(const float* in, float* sums, int count) {
    const int i = static_cast<int>((blockIdx.x * blockDim.x) + threadIdx.x);
    if (i < count) sums[i] += in[i];
}

KERNEL copy_words(const int* in, int* out) { out[threadIdx.x] = in[threadIdx.x]; }

KERNEL low_bytes(const unsigned* in, unsigned* out, unsigned mask) { out[threadIdx.x] = (in[threadIdx.x] & mask) + 1; }

KERNEL sum_tile(const float* in, float* sum, int count, int mistake) {
    __shared__ float tile[64];
    const int own = static_cast<int>(threadIdx.x);
    if (own < count) {
        tile[own] = in[own];
    } else if (mistake == 0) {
        tile[own] = 0;
    }
    __syncthreads();
    if (own != 0) return;
    float total = 0;
    for (const float value : tile) total += value;
    *sum = total;
}

KERNEL leave_early(float* data, int count) {
    __shared__ float tile[64];
    const int own = static_cast<int>(threadIdx.x);
    if (own >= count) return;
    tile[own] = data[own];
    __syncthreads();
    data[own] = tile[count - 1 - own];
}

KERNEL some_wait(float* data, unsigned waiting) {
    __shared__ float tile[64];
    tile[threadIdx.x] = data[threadIdx.x];
    if (threadIdx.x < waiting) __syncthreads();
    data[threadIdx.x] = tile[63 - threadIdx.x];
}

KERNEL warp_sum(float* data, unsigned lanes) {
    if (threadIdx.x >= lanes) return;
    float value = data[threadIdx.x];
    for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(~0U, value, step);
    if (threadIdx.x == 0) *data = value;
}

KERNEL wait_for_too_many(int* out) {
    asm volatile("bar.sync 1, 128;");
    *out = 1;
}

KERNEL wait_for_grid(int* data) {
    data[blockIdx.x] = 1;
    cooperative_groups::this_grid().sync();
    data[gridDim.x + blockIdx.x] = data[gridDim.x - 1 - blockIdx.x];
}

KERNEL spill(float* out, int last) {
    __shared__ float first[32];
    __shared__ float second[32];
    second[threadIdx.x] = 1;
    __syncthreads();
    first[threadIdx.x == 31 ? last : threadIdx.x] = 2;
    __syncthreads();
    out[threadIdx.x] = first[31 - threadIdx.x] + second[31 - threadIdx.x];
}

KERNEL shift_bytes(const unsigned char* in, unsigned char* out, int count, int from, int to) {
    const int i = static_cast<int>((blockIdx.x * blockDim.x) + threadIdx.x);
    if (i < count) out[i + to] = in[i + from];
}

KERNEL gather(const int* picks, const float* table, float* out) {
    const unsigned i = (blockIdx.x * blockDim.x) + threadIdx.x;
    out[i] = table[picks[i]];
}

KERNEL scatter(const int* picks, float* table) { table[picks[threadIdx.x]] = 1; }

KERNEL count_until(unsigned* out, unsigned limit, unsigned step) {
#pragma unroll 1
    for (unsigned i = 0; i != limit; i += step) *out ^= i;
}

KERNEL spin(const volatile int* flag) {
    while (*flag == 0) {
    }
}

KERNEL any_set(const int* in, int* out, int everyone) {
    __shared__ int seen;
    if (threadIdx.x == 0) seen = 0;
    __syncthreads();
    if (everyone != 0 || in[threadIdx.x] != 0) seen = 1;
    __syncwarp();
    out[threadIdx.x] = seen;
}

KERNEL count_volatile(volatile int* total) { *total = *total + 1; }

KERNEL count_in_block(int* total) { atomicAdd_block(total, 1); }

KERNEL add_to_bytes(unsigned char* bytes, unsigned index) {
    auto* word = reinterpret_cast<unsigned*>(bytes) + (index / 4);
    const unsigned old = *word;
    atomicCAS(word, old, old + (1U << (index % 4 * 8)));
}
