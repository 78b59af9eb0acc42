// Makes PyTorch on the CPU call the driver as it does on a GPU, from the same depth and between the
// same Python and C++. Loaded ahead of PyTorch, this launches a kernel for each new tensor. It also
// reports the tensor as the GPU's pool would, or with the pool off gets its memory from the driver.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "idle_calls.h"

// The kernels take structs of from 24 to 1,032 bytes, as PyTorch's do.
enum { KERNELS = 64, SMALLEST = 24, STEP = 16, ALIGNMENT = 64, CUDA_DEVICE = 1 };

void report_block(uint64_t address, int64_t size, size_t allocated, size_t reserved,
                  uint16_t device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void *allocate(size_t size) __asm__("_ZN3c109alloc_cpuEm");
void release(void *data) __asm__("_ZN3c108free_cpuEPv");

// Lies just before a tensor's data.
typedef struct {
    uint64_t address;
    size_t size;
} Block;

static void *kernels[KERNELS];
static int has_pool;
long launches;

// Until this is called, tensors are made with no call to the driver.
void start(void) {
    void *context = NULL;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    for (int n = 0; n < KERNELS; n++) {
        char ptx[256];
        void *module = NULL;
        snprintf(ptx, sizeof ptx,
                 ".version 8.0\n.target sm_75\n.address_size 64\n"
                 ".visible .entry idle(.param .u32 count, .param .align 8 .b8 operands[%d]) { ret; }\n",
                 SMALLEST + (STEP * n));
        check(cuModuleLoadData(&module, ptx));
        check(cuModuleGetFunction(&kernels[n], module, "idle"));
    }
    has_pool = getenv("PYTORCH_NO_CUDA_MEMORY_CACHING") == NULL;
}

// This way of launching reaches the CPU device, on which the kernel fails.
void fault(void) {
    void *module = NULL, *kernel = NULL;
    check(cuModuleLoadData(&module, ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry fail() { trap; }\n"));
    check(cuModuleGetFunction(&kernel, module, "fail"));
    check(cuLaunchCooperativeKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL));
    check(cuCtxSynchronize());
}

void *allocate(size_t size) {
    if (size == 0) return NULL;
    char *memory = aligned_alloc(ALIGNMENT, ALIGNMENT * (2 + (size / ALIGNMENT)));
    if (!memory) exit(1);
    Block block = {0, size};
    if (kernels[KERNELS - 1]) {
        block.address = (uint64_t)memory;
        if (has_pool) report_block(block.address, (int64_t)size, 0, 0, CUDA_DEVICE);
        else check(cuMemAlloc_v2(&block.address, size));

        uint32_t count = size;
        uint64_t operands[(SMALLEST + (STEP * KERNELS)) / 8] = {block.address};
        void *arguments[] = {&count, operands};
        // The depth of the stack stands for the operator, so that a call site keeps its kernel.
        void *kernel = kernels[(uint64_t)operands / 16 % KERNELS];
        check(cuLaunchKernel(kernel, 1 + (count / 512), 1, 1, 128, 1, 1, 0, NULL, arguments, NULL));
        launches++;
    }
    memcpy(memory, &block, sizeof block);
    return memory + ALIGNMENT;
}

void release(void *data) {
    if (!data) return;
    Block *block = (Block *)((char *)data - ALIGNMENT);
    if (block->address && has_pool) report_block(block->address, -(int64_t)block->size, 0, 0, CUDA_DEVICE);
    else if (block->address) check(cuMemFree_v2(block->address));
    free(block);
}
