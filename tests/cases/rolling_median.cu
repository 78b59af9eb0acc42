// Takes a rolling median of each incoming frame; every thread sorts its window in scratch from the device heap.
// Mistake: the scratch is never released, so after several good launches the 8 MB heap is empty and malloc returns null.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <vector>

template <class T, bool Release>
struct Scratch {
  T *data;
  __device__ explicit Scratch(int count) : data(static_cast<T *>(malloc(count * sizeof(T)))) {}
  __device__ ~Scratch() { if (Release) free(data); }
};

struct Frame { const float *samples; float *medians; int outputs, window; };

template <bool Release>
__global__ void window_median(Frame f) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= f.outputs) return;
  Scratch<float, Release> sorted(f.window);
  for (int k = 0; k < f.window; ++k) {
    const float v = f.samples[i + k];
    int at = k;
    for (; at > 0 && sorted.data[at - 1] > v; --at) sorted.data[at] = sorted.data[at - 1];
    sorted.data[at] = v;
  }
  f.medians[i] = sorted.data[f.window / 2];
}  // NOLINT(clang-analyzer-unix.Malloc): the planted mistake

int main(int argc, char **argv) {
  const bool bug = argc > 1 && !strcmp(argv[1], "bug");
  const int outputs = 4000, window = 51, length = outputs + window - 1, frames = 30;
  std::vector<float> samples(length), got(outputs);
  float *d_samples, *d_medians;
  cudaMalloc(&d_samples, length * sizeof(float));
  cudaMalloc(&d_medians, outputs * sizeof(float));
  const auto kernel = bug ? window_median<false> : window_median<true>;
  for (int frame = 0; frame < frames; ++frame) {
    for (int i = 0; i < length; ++i) samples[i] = (i * 37 + frame * 11) % 1009;
    cudaMemcpy(d_samples, samples.data(), length * sizeof(float), cudaMemcpyHostToDevice);
    kernel<<<(outputs + 127) / 128, 128>>>(Frame{d_samples, d_medians, outputs, window});
    cudaError_t e = cudaMemcpy(got.data(), d_medians, outputs * sizeof(float), cudaMemcpyDeviceToHost);
    if (e != cudaSuccess) return fprintf(stderr, "frame %d: %s\n", frame, cudaGetErrorString(e)), 1;
    for (int i = 0; i < outputs; i += 97) {
      std::vector<float> w(samples.begin() + i, samples.begin() + i + window);
      std::sort(w.begin(), w.end());
      if (got[i] != w[window / 2]) return puts("wrong median"), 1;
    }
  }
  puts("ok");
}
