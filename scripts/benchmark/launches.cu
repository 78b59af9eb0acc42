// The benchmark's worst cases, with next to no work for the GPU: launches empty|graph
// It answers on standard output as workloads.py does.
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>

constexpr int NODES = 200;

__global__ void empty() {}

__global__ void count(unsigned *total) { *total += 1; }

static void check(cudaError_t error) {
    if (error == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(error));
    exit(1);
}

int main(int argc, char **argv) {
    cudaStream_t stream;
    unsigned *total, result;
    check(cudaStreamCreate(&stream));
    check(cudaMalloc(&total, sizeof *total));
    check(cudaMemset(total, 0, sizeof *total));

    cudaGraphExec_t replay = nullptr;
    if (argc > 1 && strcmp(argv[1], "graph") == 0) {
        cudaGraph_t graph;
        check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        for (int node = 0; node < NODES; node++) count<<<1, 1, 0, stream>>>(total);
        check(cudaStreamEndCapture(stream, &graph));
        check(cudaGraphInstantiate(&replay, graph));
    }
    auto run = [&](long steps) {
        for (long step = 0; step < steps; step++) {
            if (replay) check(cudaGraphLaunch(replay, stream));
            else empty<<<1, 1, 0, stream>>>();
        }
        check(cudaStreamSynchronize(stream));
    };

    run(3);
    setlinebuf(stdout);
    printf("%d\n", getpid());
    for (long steps; std::cin >> steps;) {
        auto start = std::chrono::steady_clock::now();
        run(steps);
        printf("%.9f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    check(cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost));
    printf("%u\n", result);
}
