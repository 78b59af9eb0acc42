// Smooths a signal through a tile with a halo.
// Mistake: the tile has no room for its halo, which lands on the weights beside it.
#include <cstdio>
#include <cstring>
#include <vector>

template <int Room>
__global__ void smooth(const float *signal, const float *taps, float *out) {
  __shared__ float tile[Room];
  __shared__ float weights[5];
  const int i = blockIdx.x * 128 + threadIdx.x;
  if (threadIdx.x < 5) weights[threadIdx.x] = taps[threadIdx.x];
  __syncthreads();
  // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the planted mistake
  for (int k = threadIdx.x; k < 132; k += 128) tile[k] = signal[blockIdx.x * 128 + k];
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 5; ++k) sum += weights[k] * tile[threadIdx.x + k];
  out[i] = sum;
}

int main(int argc, char **argv) {
  const bool bug = argc > 1 && !strcmp(argv[1], "bug");
  float *signal, *taps, *out;
  cudaMalloc(&signal, (4096 + 4) * sizeof(float));
  cudaMalloc(&taps, 5 * sizeof(float));
  cudaMalloc(&out, 4096 * sizeof(float));
  cudaMemset(signal, 0, (4096 + 4) * sizeof(float));
  cudaMemset(taps, 0, 5 * sizeof(float));
  (bug ? smooth<128> : smooth<132>)<<<32, 128>>>(signal, taps, out);
  return cudaDeviceSynchronize() != cudaSuccess;
}
