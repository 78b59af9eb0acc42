// The benchmark's worst cases, with next to no work for the GPU: launches empty|threads|graph
// It answers on standard output as workloads.py does.
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <thread>

constexpr int NODES = 200, THREADS = 8;

__global__ void empty() {}

__global__ void count(unsigned *total) { *total += 1; }

static void check(cudaError_t error) {
    if (error == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(error));
    exit(1);
}

// Threads that share out each turn's launches, each on a stream of its own. They live until the process
// ends, since a thread's first launch costs more than its others.
namespace team {
static pthread_barrier_t barrier;
static long steps;

static void work(int member) {
    cudaStream_t stream;
    check(cudaStreamCreate(&stream));
    for (;;) {
        pthread_barrier_wait(&barrier);
        for (long step = member; step < steps; step += THREADS) empty<<<1, 1, 0, stream>>>();
        check(cudaStreamSynchronize(stream));
        pthread_barrier_wait(&barrier);
    }
}

static void start() {
    pthread_barrier_init(&barrier, nullptr, THREADS + 1);
    for (int member = 0; member < THREADS; member++) std::thread(work, member).detach();
}

static void run(long count) {
    steps = count;
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
}
}  // namespace team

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
    const bool is_team = argc > 1 && strcmp(argv[1], "threads") == 0;
    if (is_team) team::start();
    auto run = [&](long steps) {
        if (is_team) return team::run(steps);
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
