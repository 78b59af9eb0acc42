// A driver whose launches do nothing, so that all that a launch costs under cufault is cufault's.
// It is linked with the CPU device's driver, which answers every other call.
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

int cuLaunchKernel(void) { return 0; }

int cuStreamIsCapturing(void *stream, int *status) {
    (void)stream;
    *status = 0;
    return 0;
}

// The CPU device takes a lock for this, as NVIDIA's driver does not. No benchmark changes its context.
int cuCtxGetCurrent(void **context) {
    static _Thread_local void *current;
    int (*real)(void **) = current ? NULL : (int (*)(void **))dlsym(RTLD_NEXT, "cuCtxGetCurrent");
    const int error = real ? real(&current) : 0;
    *context = current;
    return error;
}

// All work is done at once, so a progress mark is too. The CPU device maps host memory at its own address.
int cuStreamWriteValue32_v2(void *stream, uint32_t *address, uint32_t value) {
    (void)stream;
    *address = value;
    return 0;
}
