// A driver whose launches do nothing, so that all that a launch costs under cufault is cufault's.
// It is linked with the CPU device's driver, which answers every other call.
#include <stdint.h>

int cuLaunchKernel(void) { return 0; }

int cuStreamIsCapturing(void *stream, int *status) {
    (void)stream;
    *status = 0;
    return 0;
}

// All work is done at once, so a progress mark is too. The CPU device maps host memory at its own address.
int cuStreamWriteValue32_v2(void *stream, uint32_t *address, uint32_t value) {
    (void)stream;
    *address = value;
    return 0;
}
