// As much of the CUDA runtime as docs/tutorial.md uses, over the driver API. NVIDIA's own runtime
// needs private parts of the driver that the CPU device does not have.
// NOLINTBEGIN(bugprone-reserved-identifier): these are the names that nvcc and glibc use.
#define _GNU_SOURCE
#include <cuda.h>
#include <string.h>

typedef struct {
    unsigned x, y, z;
} Dim3;

typedef struct {
    int magic, version;
    size_t size;
} Fatbin;

// What nvcc wraps a program's fatbin in.
typedef struct {
    int magic, version;
    const Fatbin *fatbin;
} Wrapper;

// The program has one module with one kernel.
static const char *ptx;
static const char *kernel_name;
static CUfunction kernel;
static Dim3 next_grid, next_block;

static CUresult start(void) {
    CUcontext context = NULL;
    CUmodule module = NULL;
    CUresult result = CUDA_SUCCESS;
    if (kernel) return result;
    result = cuInit(0);
    if (!result) result = cuDevicePrimaryCtxRetain(&context, 0);
    if (!result) result = cuCtxSetCurrent(context);
    if (!result) result = cuModuleLoadData(&module, ptx);
    return result ? result : cuModuleGetFunction(&kernel, module, kernel_name);
}

// The code that nvcc generates calls these. Here and below, trailing arguments that the tutorial's
// program has no use for are not declared, which the x86-64 calling convention allows.
const char **__cudaRegisterFatBinary(const Wrapper *wrapper) {
    // The CPU device loads only PTX text, which a fatbin that is not compressed holds as it is.
    ptx = memmem(wrapper->fatbin + 1, wrapper->fatbin->size, "\n.version", strlen("\n.version"));
    return &ptx;
}

void __cudaRegisterFunction(void *, const void *, const char *, const char *name) { kernel_name = name; }
void __cudaRegisterFatBinaryEnd(void *) {}
void __cudaUnregisterFatBinary(void *) {}
char __cudaInitModule(void *) { return 1; }

unsigned __cudaPushCallConfiguration(Dim3 grid, Dim3 block) {
    next_grid = grid;
    next_block = block;
    return 0;
}

CUresult __cudaPopCallConfiguration(Dim3 *grid, Dim3 *block) {
    *grid = next_grid;
    *block = next_block;
    return CUDA_SUCCESS;
}

CUresult __cudaGetKernel(CUfunction *found) {
    const CUresult result = start();
    *found = kernel;
    return result;
}

CUresult __cudaLaunchKernel(CUfunction function, Dim3 grid, Dim3 block, void **arguments) {
    return cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, 0, NULL, arguments, NULL);
}

CUresult cudaMalloc(CUdeviceptr *pointer, size_t size) {
    const CUresult result = start();
    return result ? result : cuMemAlloc(pointer, size);
}

CUresult cudaMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) { return cuMemcpy(to, from, size); }
CUresult cudaFree(CUdeviceptr pointer) { return cuMemFree(pointer); }
// NOLINTEND(bugprone-reserved-identifier)
