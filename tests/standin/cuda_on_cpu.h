// Lets a C++ compiler build CUDA text. Each thread of a block is a fiber that runs until its next barrier or shuffle.
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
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
static dim3 threadIdx, blockIdx, blockDim;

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
struct Copy {
    void *to;
    const void *from;
    int bytes, group;
};
struct Fiber {
    ucontext_t context;
    int waits_at;  // the line of a barrier, -1 in a shuffle, or 0 once it has returned
    int groups;    // of copies that it has closed
    std::vector<Copy> copies;
    int shuffles;
    uint64_t offered[2];  // a partner may be one shuffle behind
    unsigned masks[2];
};
static bool is_undefined;
static char *requested_memory;
static ucontext_t scheduler;
static Fiber *current;
static std::function<void()> kernel;

static inline void wait_at(int line) {
    current->waits_at = line;
    swapcontext(&current->context, &scheduler);
}

// A copy in the background spoils its place at once, and arrives as late as CUDA allows.
static inline void start_copy(void *to, const void *from, int bytes) {
    is_undefined |= (uintptr_t(to) | uintptr_t(from)) % bytes != 0;
    current->copies.push_back({memset(to, 0xA5, bytes), from, bytes, current->groups});
}

static inline void finish_copies_but(int left) {
    auto &copies = current->copies;
    for (current->groups++; !copies.empty() && copies[0].group < current->groups - left; copies.erase(copies.begin()))
        memcpy(copies[0].to, copies[0].from, copies[0].bytes);
}

template <class T>
static inline T shuffle(unsigned mask, T value, int bit) {
    const int rank = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z), turn = ++current->shuffles;
    memcpy(&current->offered[turn % 2], &value, sizeof value);
    current->masks[turn % 2] = mask;
    wait_at(-1);
    for (int lane = 0; lane < 32; lane++) {  // every thread that the mask names must come, with the same mask
        const int other = rank / 32 * 32 + lane;
        if (!(mask >> lane & 1)) is_undefined |= other == rank || other == (rank ^ bit);
        else is_undefined |= other >= int(blockDim.x * blockDim.y * blockDim.z) || current[other - rank].shuffles < turn ||
                             current[other - rank].masks[turn % 2] != mask;
    }
    if (!is_undefined) memcpy(&value, &current[(rank ^ bit) - rank].offered[turn % 2], sizeof value);
    return value;
}

static inline void enter() {
    kernel();
    wait_at(0);
}

// False if the threads of a block do what CUDA leaves undefined, such as going to different barriers.
static inline bool run_grid(dim3 grid, dim3 block, size_t requested) {
    const size_t count = block.x * block.y * block.z, stack_bytes = 160 << 10;
    std::vector<Fiber> fibers(count);
    static char *stacks = new char[1024 * stack_bytes];
    const size_t room = 128 << 10;  // it ends at a page that cannot be touched
    static char *shared = (char *)mmap(NULL, room + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(shared + room, 4096, PROT_NONE);
    requested_memory = shared + room - requested, blockDim = block, is_undefined = false;
    for (size_t b = size_t(grid.x) * grid.y * grid.z; b-- > 0;) {  // backwards, since no order is promised
        blockIdx = dim3(b % grid.x, b / grid.x % grid.y, b / grid.x / grid.y);
        for (size_t t = 0; t < count; t++) {
            fibers[t] = Fiber();
            getcontext(&fibers[t].context);
            fibers[t].context.uc_stack.ss_sp = stacks + t * stack_bytes;
            fibers[t].context.uc_stack.ss_size = stack_bytes;
            makecontext(&fibers[t].context, enter, 0);
        }
        do {
            for (bool first = true, shuffling = true; shuffling; first = false) {
                shuffling = false;
                for (size_t t = 0; t < count; t++) {
                    if (!first && fibers[t].waits_at != -1) continue;
                    threadIdx = dim3(t % block.x, t / block.x % block.y, t / block.x / block.y);
                    swapcontext(&scheduler, &(current = &fibers[t])->context);
                    shuffling |= fibers[t].waits_at == -1;
                }
            }
            for (size_t t = 0; t < count; t++)
                if (is_undefined || fibers[t].waits_at != fibers[0].waits_at) return false;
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
static bool launch(void (*function)(Parameters...), dim3 grid, dim3 block, void **arguments, size_t requested = 0) {
    kernel = [=] { call(function, arguments, std::index_sequence_for<Parameters...>()); };
    return run_grid(grid, block, requested);
}

struct Function {  // as in driver.c
    int (*run)(const unsigned *, void **);
    int parameters;
    unsigned shared_bytes;
};
template <class... Parameters>
constexpr int count_of(void (*)(Parameters...)) { return sizeof...(Parameters); }
}  // namespace standin

#define __syncthreads() standin::wait_at(__LINE__)
#define __shfl_xor_sync(mask, value, bit) standin::shuffle(mask, +(value), bit)
#define STANDIN_KERNEL(name)                                                                            \
    static int name##_run(const unsigned *n, void **arguments) {                                        \
        return standin::launch(name, dim3(n[0], n[1], n[2]), dim3(n[3], n[4], n[5]), arguments, n[6]); \
    }                                                                                                   \
    extern "C" { standin::Function name##_standin = {name##_run, standin::count_of(name), 0}; }
