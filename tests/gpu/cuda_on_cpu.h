// Enough of CUDA C to run the kernels' own source on a CPU: a thread for each of a block's threads.
#pragma once
#include <barrier>
#include <cmath>
#include <thread>
#include <vector>

#define __global__
#define __device__
#define __shared__ static

struct Index {
    unsigned x, y;
};
inline thread_local Index threadIdx, blockIdx, blockDim;
inline thread_local std::barrier<>* block_barrier;

inline void __syncthreads() { block_barrier->arrive_and_wait(); }

// Blocks run one after another, as they share the one copy of each __shared__ array.
template <typename Kernel>
void launch(Index grid, unsigned threads, Kernel kernel) {
    std::barrier barrier(threads);
    std::vector<std::jthread> pool;
    for (unsigned thread = 0; thread < threads; ++thread)
        pool.emplace_back([&, thread] {
            threadIdx = {thread, 0}, blockDim = {threads, 1}, block_barrier = &barrier;
            for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y)
                for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
                    kernel();
                    barrier.arrive_and_wait();
                }
        });
}

// For a kernel with no __syncthreads.
template <typename Kernel>
void launch_serially(Index grid, unsigned threads, Kernel kernel) {
    blockDim = {threads, 1};
    for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y)
        for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x)
            for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel();
}
