// Multiplies matrices with cuBLAS, making the mistake that its argument names. It is built as a
// program and as a library. With LOOK_UP it finds its functions by `dlsym(RTLD_DEFAULT)`, and with
// OPEN in the library of that name.
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuCtxSynchronize(void);
int cuMemAlloc_v2(void **pointer, size_t size);
int cuMemFree_v2(void *pointer);
int cuMemcpyHtoD_v2(void *to, const void *from, size_t size);

int cublasCreate_v2(void **handle);
int cublasSgemm_v2(void *, int, int, int, int, int, const float *, void *, int, void *, int, const float *, void *, int);
int cublasSgemmBatched(void *, int, int, int, int, int, const float *, void *, int, void *, int, const float *, void *,
                       int, int);
int cublasGemmStridedBatchedEx(void *, int, int, int, int, int, const float *, void *, int, int, int64_t, void *, int,
                               int, int64_t, const float *, void *, int, int, int64_t, int, int, int);

#if defined(OPEN)
#define CUBLAS(name) ((__typeof__(&(name)))dlsym(dlopen(OPEN, RTLD_NOW | RTLD_LOCAL), #name))
#elif defined(LOOK_UP)
#define CUBLAS(name) ((__typeof__(&(name)))dlsym(RTLD_DEFAULT, #name))
#else
#define CUBLAS(name) name
#endif

enum { M = 100, N = 30, K = 70, BATCH = 3 };

static void *floats(size_t count) {
    void *pointer = NULL;
    cuMemAlloc_v2(&pointer, count * sizeof(float));
    return pointer;
}

static void *table(size_t count) {
    void *entries[BATCH], *copy = NULL;
    for (int i = 0; i < BATCH; i++) entries[i] = floats(count);
    cuMemAlloc_v2(&copy, sizeof entries);
    cuMemcpyHtoD_v2(copy, (void *)entries, sizeof entries);
    return copy;
}

int multiply(const char *mistake) {
    const float one = 1;
    void *context = NULL, *handle = NULL;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 2;
    if (CUBLAS(cublasCreate_v2)(&handle)) return 3;

    void *a = floats(M * K), *b = floats(K * N), *c = floats(M * N);
    const int lda = strcmp(mistake, "lda") == 0 ? M * sizeof(float) : M;
    if (strcmp(mistake, "freed") == 0) cuMemFree_v2(a);
    if (CUBLAS(cublasSgemm_v2)(handle, 0, 0, M, N, K, &one, a, lda, b, K, &one, c, M) || cuCtxSynchronize()) return 4;

    const int ldb = strcmp(mistake, "ldb") == 0 ? K * sizeof(float) : K;
    a = table(M * K), b = table(K * N), c = table(M * N);
    if (CUBLAS(cublasSgemmBatched)(handle, 0, 0, M, N, K, &one, a, M, b, ldb, &one, c, M, BATCH)) return 5;
    if (cuCtxSynchronize()) return 5;

    const int64_t stride = strcmp(mistake, "strideC") == 0 ? sizeof(float) * M * N : M * N;
    a = floats(BATCH * M * K), b = floats(BATCH * K * N), c = floats(BATCH * M * N);
    if (CUBLAS(cublasGemmStridedBatchedEx)(handle, 0, 0, M, N, K, &one, a, 0, M, M * K, b, 0, K, K * N, &one, c, 0, M,
                                           stride, BATCH, 68, -1))
        return 6;
    return cuCtxSynchronize() ? 6 : 0;
}

int main(int argc, char **argv) { return multiply(argc > 1 ? argv[1] : ""); }
