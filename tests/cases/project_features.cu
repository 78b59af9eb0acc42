// Projects a batch of feature vectors with cuBLAS.
// Mistake: the weights' leading dimension is given in bytes, as a pitch would be.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

// From cublas_api.h, so that this file can be linted without cuBLAS's large package.
using cublasHandle_t = struct cublasContext*;
enum cublasStatus_t { CUBLAS_STATUS_SUCCESS };  // NOLINT(performance-enum-size): cuBLAS takes an int.
enum cublasOperation_t { CUBLAS_OP_N };         // NOLINT(performance-enum-size)
extern "C" cublasStatus_t cublasCreate_v2(cublasHandle_t* handle);
extern "C" cublasStatus_t cublasSgemm_v2(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                                         int m, int n, int k, const float* alpha, const float* a, int lda,
                                         const float* b, int ldb, const float* beta, float* c, int ldc);

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "CUDA error %d: %s\n", (int)status, cudaGetErrorString(status));
    exit(1);
}

static void check(cublasStatus_t status) {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    fprintf(stderr, "cuBLAS error %d\n", (int)status);
    exit(1);
}

static float* upload(const std::vector<float>& values) {
    float* copy;
    check(cudaMalloc(&copy, values.size() * sizeof(float)));
    check(cudaMemcpy(copy, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
    return copy;
}

int main(int argc, char** argv) {
    const bool bug = argc > 1 && strcmp(argv[1], "bug") == 0;
    const int outputs = 6000, inputs = 4000, samples = 96;
    std::vector<float> result(outputs * samples);
    float* weights = upload(std::vector<float>(outputs * inputs, 0.5f));
    float* features = upload(std::vector<float>(inputs * samples, 4.0f));
    float* projected = upload(result);

    cublasHandle_t handle;
    check(cublasCreate_v2(&handle));
    const float one = 1, zero = 0;
    const int leading = bug ? outputs * sizeof(float) : outputs;
    check(cublasSgemm_v2(handle, CUBLAS_OP_N, CUBLAS_OP_N, outputs, samples, inputs, &one, weights, leading, features,
                         inputs, &zero, projected, outputs));
    check(cudaMemcpy(result.data(), projected, result.size() * sizeof(float), cudaMemcpyDeviceToHost));
    for (float got : result)
        if (!bug && got != 2.0f * inputs) return puts("wrong result"), 2;
    puts("ok");
}
