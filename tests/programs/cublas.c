// A stand-in for libcublas, of the major version VERSION. For each operand it launches a kernel that
// reads the last element of each matrix. It refuses a handle that another version made.
#include <stddef.h>
#include <stdint.h>

#ifndef VERSION
#define VERSION 13
#endif

int cuModuleLoadData(void **module, const char *image);
int cuModuleGetFunction(void **kernel, void *module, const char *name);
int cuLaunchKernel(void *kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *stream,
                   void **arguments, void **extra);

enum { INVALID_VALUE = 7, R_32F = 0, COMPUTE_32F = 68, DEFAULT_ALGORITHM = -1 };

// A stride of -1 says that `base` is a table.
static const char PTX[] =
    ".version 8.0\n.target sm_70\n.address_size 64\n"
    ".visible .entry private_kernel(.param .u64 base, .param .u64 stride, .param .u64 last) {\n"
    ".reg .b64 %rd<7>;\n.reg .b32 %r<2>;\n.reg .pred %p;\n"
    "ld.param.u64 %rd0, [base];\nld.param.u64 %rd1, [stride];\nld.param.u64 %rd2, [last];\n"
    "mov.u32 %r0, %ctaid.x;\ncvt.u64.u32 %rd3, %r0;\nsetp.eq.s64 %p, %rd1, -1;\n"
    "selp.b64 %rd4, 8, %rd1, %p;\nmad.lo.s64 %rd5, %rd3, %rd4, %rd0;\n"
    "@%p ld.global.u64 %rd5, [%rd5];\nadd.s64 %rd6, %rd5, %rd2;\n"
    "ld.volatile.global.u32 %r1, [%rd6];\nret;\n}\n";

typedef struct {
    int version;
    void *kernel;
} Handle;

static Handle only = {VERSION, NULL};

int cublasCreate_v2(Handle **handle) {
    void *module = NULL;
    *handle = &only;
    return cuModuleLoadData(&module, PTX) || cuModuleGetFunction(&only.kernel, module, "private_kernel");
}

static int touch(const Handle *handle, const void *base, int rows, int columns, int ld, int64_t stride, int batch) {
    int64_t last = 4 * ((int64_t)ld * (columns - 1) + rows - 1);
    void *arguments[] = {(void *)&base, &stride, &last};
    if (handle->version != VERSION) return INVALID_VALUE;
    return cuLaunchKernel(handle->kernel, batch, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL);
}

int cublasGemmStridedBatchedEx(const Handle *handle, int transa, int transb, int m, int n, int k, const void *alpha,
                               const void *a, int a_type, int lda, int64_t stride_a, const void *b, int b_type, int ldb,
                               int64_t stride_b, const void *beta, void *c, int c_type, int ldc, int64_t stride_c,
                               int batch, int compute, int algorithm) {
    if (transa || transb || !alpha || !beta || a_type || b_type || c_type) return INVALID_VALUE;
    if (compute != COMPUTE_32F || algorithm != DEFAULT_ALGORITHM) return INVALID_VALUE;
    return touch(handle, b, k, n, ldb, 4 * stride_b, batch) || touch(handle, a, m, k, lda, 4 * stride_a, batch) ||
           touch(handle, c, m, n, ldc, 4 * stride_c, batch);
}

// It calls another of the library's exports, which the shim stands in for too.
int cublasSgemm_v2(const Handle *handle, int transa, int transb, int m, int n, int k, const float *alpha,
                   const float *a, int lda, const float *b, int ldb, const float *beta, float *c, int ldc) {
    return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a, R_32F, lda, 0, b, R_32F, ldb, 0, beta,
                                      c, R_32F, ldc, 0, 1, COMPUTE_32F, DEFAULT_ALGORITHM);
}

int cublasSgemmBatched(const Handle *handle, int transa, int transb, int m, int n, int k, const float *alpha,
                       const void *a, int lda, const void *b, int ldb, const float *beta, void *c, int ldc, int batch) {
    if (transa || transb || !alpha || !beta) return INVALID_VALUE;
    return touch(handle, a, m, k, lda, -1, batch) || touch(handle, b, k, n, ldb, -1, batch) ||
           touch(handle, c, m, n, ldc, -1, batch);
}
