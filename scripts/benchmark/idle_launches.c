// idle_launches THREADS LAUNCHES UNTIMED: each thread launches on a stream of its own, after the main one
// has made the untimed launches.
// Prints the wall time and the processor time in seconds, and the peak resident size in KiB.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "idle_calls.h"

enum { MOST_THREADS = 64 };

static const char PTX[] = ".version 8.0\n.target sm_75\n.address_size 64\n"
                          ".visible .entry idle(.param .u64 data, .param .u32 step) { ret; }\n";

static void *context, *kernel;
static uint64_t data;

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (1e-9 * (double)now.tv_nsec);
}

// getrusage would count the memory of the process that started this one.
static long peak_kibibytes(void) {
    static const char LABEL[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "r");
    if (!status) exit(1);
    char text[4096] = {0};
    (void)!fread(text, 1, sizeof text - 1, status);
    fclose(status);
    const char *line = strstr(text, LABEL);
    if (!line) exit(1);
    return strtol(line + strlen(LABEL), NULL, 10);
}

static void *launch(void *count) {
    const long launches = *(const long *)count;
    void *stream = NULL;
    check(cuCtxSetCurrent(context));
    check(cuStreamCreate(&stream, 1));
    for (uint32_t step = 0; step < launches; step++) {
        void *arguments[] = {&data, &step};
        check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
    }
    check(cuStreamSynchronize(stream));
    return NULL;
}

int main(int argc, char **argv) {
    const long count = argc == 4 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MOST_THREADS) return 2;
    long launches = strtol(argv[2], NULL, 10);
    long untimed = strtol(argv[3], NULL, 10);

    void *module = NULL;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    check(cuModuleLoadData(&module, PTX));
    check(cuModuleGetFunction(&kernel, module, "idle"));
    check(cuMemAlloc_v2(&data, 4));
    launch(&untimed);

    pthread_t threads[MOST_THREADS];
    const double wall = seconds(CLOCK_MONOTONIC);
    const double processor = seconds(CLOCK_PROCESS_CPUTIME_ID);
    for (long n = 0; n < count; n++) check(pthread_create(&threads[n], NULL, launch, &launches));
    for (long n = 0; n < count; n++) check(pthread_join(threads[n], NULL));
    printf("%.9f %.9f %ld\n", seconds(CLOCK_MONOTONIC) - wall, seconds(CLOCK_PROCESS_CPUTIME_ID) - processor,
           peak_kibibytes());
}
