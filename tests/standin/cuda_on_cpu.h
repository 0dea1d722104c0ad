// Lets a C++ compiler build CUDA text. Each thread of a block is a fiber that runs until its next barrier.
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#include <functional>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
static dim3 threadIdx, blockIdx;

static inline float __int_as_float(int bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Fibers never interrupt each other, so these need no more. As in CUDA, each exists only for some types.
#define STANDIN_ATOMIC(name, T, value) \
    static inline T name(T *at, T term) { const T old = *at; return *at = value, old; }
#define STANDIN_EXTREMES(T) \
    STANDIN_ATOMIC(atomicMax, T, old > term ? old : term) STANDIN_ATOMIC(atomicMin, T, old < term ? old : term)
STANDIN_EXTREMES(int) STANDIN_EXTREMES(unsigned) STANDIN_EXTREMES(long long) STANDIN_EXTREMES(unsigned long long)
STANDIN_ATOMIC(atomicAdd, int, (unsigned)old + term) STANDIN_ATOMIC(atomicAdd, unsigned, old + term)
STANDIN_ATOMIC(atomicAdd, unsigned long long, old + term) STANDIN_ATOMIC(atomicAdd, float, old + term)
template <class Word>
static inline Word atomicCAS(Word *at, Word expected, Word next) {
    const Word old = *at;
    return *at = old == expected ? next : old, old;
}

namespace standin {
struct Fiber {
    ucontext_t context;
    int waits_at;  // the line of a barrier, or 0 once it has returned
};
static ucontext_t scheduler;
static Fiber *current;
static std::function<void()> kernel;

static inline void wait_at(int line) {
    current->waits_at = line;
    swapcontext(&current->context, &scheduler);
}

static inline void enter() {
    kernel();
    wait_at(0);
}

// False if the threads of a block do not all reach the same barrier, which CUDA leaves undefined.
static inline bool run_grid(dim3 grid, dim3 block) {
    const size_t count = block.x * block.y * block.z, stack_bytes = 160 << 10;
    std::vector<Fiber> fibers(count);
    static char *stacks = new char[1024 * stack_bytes];
    for (size_t b = size_t(grid.x) * grid.y * grid.z; b-- > 0;) {  // backwards, since no order is promised
        blockIdx = dim3(b % grid.x, b / grid.x % grid.y, b / grid.x / grid.y);
        for (size_t t = 0; t < count; t++) {
            getcontext(&fibers[t].context);
            fibers[t].context.uc_stack.ss_sp = stacks + t * stack_bytes;
            fibers[t].context.uc_stack.ss_size = stack_bytes;
            makecontext(&fibers[t].context, enter, 0);
        }
        do {
            for (size_t t = 0; t < count; t++) {
                threadIdx = dim3(t % block.x, t / block.x % block.y, t / block.x / block.y);
                swapcontext(&scheduler, &(current = &fibers[t])->context);
                if (fibers[t].waits_at != fibers[0].waits_at) return false;
            }
        } while (fibers[0].waits_at);
    }
    return true;
}

template <class... Parameters, size_t... places>
static void call(void (*function)(Parameters...), void **arguments, std::index_sequence<places...>) {
    function(*static_cast<Parameters *>(arguments[places])...);
}

// `arguments` holds the address of each parameter, as for cuLaunchKernel.
template <class... Parameters>
static bool launch(void (*function)(Parameters...), dim3 grid, dim3 block, void **arguments) {
    kernel = [=] { call(function, arguments, std::index_sequence_for<Parameters...>()); };
    return run_grid(grid, block);
}
}  // namespace standin

#define __syncthreads() standin::wait_at(__LINE__)
#define STANDIN_KERNEL(name)                                                              \
    extern "C" int name##_standin(const unsigned *n, void **arguments) {                  \
        return standin::launch(name, dim3(n[0], n[1], n[2]), dim3(n[3], n[4], n[5]), arguments); \
    }
