/*
 * A stand-in for libcuda.so.1, which the real cuda.bindings load. Signatures and error codes follow the driver
 * API's reference, and so do the rules: initialise first, have a current context, stay within allocations, launch
 * no empty or oversized grid, record events before reading them, and expect every call to fail after a fault.
 *
 * A launch on a stream that was created waits there until something needs it, so a missing wait gives a wrong result.
 *
 * A cubin is recognised by its copy in $STANDIN_MODULES, beside which lies the same text built for the CPU.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <glob.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum {
    INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, INVALID_DEVICE = 101, INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700, LAUNCH_FAILED = 719,
    CAPTURE_UNSUPPORTED = 900,
};
enum { PAGE = 4096, MOST_ALLOCATIONS = 256, MOST_SHARED = 99 << 10, MOST_STREAMS = 16 };

static int initialized, fault, primary_context;
static __thread void *current_context;
static struct { char *start, *mapping; size_t bytes, mapped; } allocations[MOST_ALLOCATIONS];

#define NEEDS_DEVICE(device) if (!initialized) return NOT_INITIALIZED; else if (device) return INVALID_DEVICE
#define NEEDS_CONTEXT if (!initialized) return NOT_INITIALIZED; else if (!current_context) return INVALID_CONTEXT; else if (fault) return fault

int cuGetProcAddress_v2(const char *symbol, void **function, int version, uint64_t flags, int *status) {
    Dl_info self;
    dladdr(&initialized, &self);
    *function = dlsym(dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD), symbol);
    if (!strcmp(symbol, "cuGetProcAddress")) *function = (void *)cuGetProcAddress_v2; /* older bindings ask for it */
    if (status) *status = !*function;
    return 0;
}

/* Tests may ask for an older driver or GPU. */
static int setting(const char *name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : !(initialized = 1); }
int cuDriverGetVersion(int *version) { return *version = setting("STANDIN_VERSION", 13000), 0; }
int cuDeviceGetCount(int *count) { NEEDS_DEVICE(0); return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { NEEDS_DEVICE(ordinal); return *device = 0; }
int cuDeviceGetName(char *name, int length, int device) { NEEDS_DEVICE(device); return snprintf(name, length, "Stand-in on the CPU"), 0; }
int cuDeviceTotalMem(size_t *bytes, int device) { NEEDS_DEVICE(device); return *bytes = (size_t)1 << 30, 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { /* 75 and 76 are the compute capability */
    NEEDS_DEVICE(device);
    if (attribute == 97) return *value = MOST_SHARED, 0; /* the shared memory that a block can ask for */
    return *value = attribute == 75 ? setting("STANDIN_CAPABILITY", 9) : 0, attribute == 75 || attribute == 76 ? 0 : INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(void **context, int device) { NEEDS_DEVICE(device); return *context = &primary_context, 0; }
int cuCtxSetCurrent(void *context) {
    NEEDS_DEVICE(0);
    return context && context != &primary_context ? INVALID_CONTEXT : (current_context = context, 0);
}

/* What a compiled kernel exports. `shared_bytes` is the most that its launches may ask for. */
typedef struct { int (*run)(const unsigned *, void **); int parameters; unsigned shared_bytes; } Function;
typedef struct { Function *function; unsigned extents[7]; uint64_t values[64]; } Launch;
typedef struct { int exists, captures, count; Launch *launches; } Queue; /* a stream or a graph */
static Queue streams[MOST_STREAMS];

static sigjmp_buf after_launch;
static void on_stray_access(int signal) { siglongjmp(after_launch, 1); }

static void perform(Launch *launch) {
    struct sigaction ours = {.sa_handler = on_stray_access}, theirs;
    void *parameters[64];
    for (int n = 0; n < 64; n++) parameters[n] = &launch->values[n];
    sigaction(SIGSEGV, &ours, &theirs);
    if (sigsetjmp(after_launch, 1)) fault = ILLEGAL_ADDRESS;
    else if (!fault && !launch->function->run(launch->extents, parameters)) fault = LAUNCH_FAILED;
    sigaction(SIGSEGV, &theirs, NULL);
}
static int is_default(Queue *stream) { return (uintptr_t)stream < 2; }
static int is_stream(Queue *stream) { return is_default(stream) || (stream >= streams && stream < streams + MOST_STREAMS && stream->exists); }
static void drain(Queue *stream) {
    if (is_default(stream) || stream->captures) return;
    for (int n = 0; n < stream->count; n++) perform(&stream->launches[n]);
    stream->count = 0;
}

int cuCtxSynchronize(void) {
    NEEDS_CONTEXT;
    for (int n = 0; n < MOST_STREAMS; n++) drain(&streams[n]);
    return fault;
}
int cuStreamCreate(Queue **stream, unsigned flags) {
    NEEDS_CONTEXT;
    for (int n = 0; n < MOST_STREAMS; n++)
        if (!streams[n].exists) return (*stream = &streams[n])->exists = 1, 0;
    return OUT_OF_MEMORY;
}
int cuStreamDestroy(Queue *stream) { NEEDS_CONTEXT; return drain(stream), stream->exists = 0; }
int cuStreamBeginCapture(Queue *stream, int mode) {
    NEEDS_CONTEXT;
    return is_default(stream) ? CAPTURE_UNSUPPORTED : (drain(stream), !(stream->captures = 1));
}
int cuStreamEndCapture(Queue *stream, Queue **graph) {
    NEEDS_CONTEXT;
    if (is_default(stream) || !stream->captures) return INVALID_VALUE;
    *(*graph = malloc(sizeof **graph)) = *stream;
    return *stream = (Queue){.exists = 1}, 0;
}
int cuGraphInstantiateWithFlags(Queue **runnable, Queue *graph, unsigned long long flags) {
    NEEDS_CONTEXT;
    *(*runnable = malloc(sizeof **runnable)) = *graph;
    (*runnable)->launches = memcpy(malloc(graph->count * sizeof(Launch)), graph->launches, graph->count * sizeof(Launch));
    return (*runnable)->captures = 0;
}
int cuGraphInstantiate(Queue **runnable, Queue *graph, unsigned long long flags) { return cuGraphInstantiateWithFlags(runnable, graph, flags); }
int cuGraphDestroy(Queue *graph) { NEEDS_CONTEXT; return free(graph->launches), free(graph), 0; }
int cuGraphExecDestroy(Queue *runnable) { return cuGraphDestroy(runnable); }
int cuGraphUpload(Queue *runnable, Queue *stream) { NEEDS_CONTEXT; return runnable->captures ? INVALID_VALUE : 0; }
int cuGraphLaunch(Queue *runnable, Queue *stream) {
    NEEDS_CONTEXT;
    if (runnable->captures || !is_default(stream)) return INVALID_VALUE;
    for (int n = 0; n < runnable->count; n++) perform(&runnable->launches[n]);
    return 0;
}

static int starts_with_file(const unsigned char *image, const char *path) {
    FILE *file = fopen(path, "rb");
    int byte;
    while ((byte = getc(file)) != EOF && byte == *image) image++;
    return fclose(file), byte == EOF;
}

int cuModuleLoadData(void **module, const void *image) {
    char path[4096];
    glob_t cubins;
    NEEDS_CONTEXT;
    *module = NULL;
    snprintf(path, sizeof path, "%s/*.cubin", getenv("STANDIN_MODULES"));
    if (glob(path, 0, NULL, &cubins)) return INVALID_IMAGE;
    for (size_t n = 0; n < cubins.gl_pathc && !*module; n++)
        if (starts_with_file(image, cubins.gl_pathv[n])) {
            snprintf(path, sizeof path, "%s.so", cubins.gl_pathv[n]);
            *module = dlopen(path, RTLD_NOW);
        }
    return globfree(&cubins), *module ? 0 : INVALID_IMAGE;
}
int cuModuleUnload(void *module) { NEEDS_CONTEXT; return dlclose(module) ? INVALID_VALUE : 0; }
int cuModuleGetFunction(void **function, void *module, const char *name) {
    char symbol[512];
    NEEDS_CONTEXT;
    snprintf(symbol, sizeof symbol, "%s_standin", name);
    return (*function = dlsym(module, symbol)) ? 0 : NOT_FOUND;
}

/* An allocation ends at a page that cannot be touched, and does not start out as zeros. */
int cuMemAlloc(char **memory, size_t bytes) {
    NEEDS_CONTEXT;
    if (!bytes) return INVALID_VALUE;
    for (int n = 0; n < MOST_ALLOCATIONS; n++) {
        if (allocations[n].start) continue;
        const size_t usable = (bytes + PAGE - 1) / PAGE * PAGE, mapped = usable + 2 * PAGE;
        char *mapping = mmap(NULL, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapping == MAP_FAILED || mprotect(mapping + PAGE, usable, PROT_READ | PROT_WRITE)) break;
        *memory = memset(mapping + PAGE + usable - (bytes + 15) / 16 * 16, 0xA5, bytes);
        allocations[n].start = *memory, allocations[n].mapping = mapping;
        allocations[n].bytes = bytes, allocations[n].mapped = mapped;
        return 0;
    }
    return OUT_OF_MEMORY;
}
int cuMemFree(char *memory) {
    NEEDS_CONTEXT;
    for (int n = 0; n < MOST_ALLOCATIONS; n++)
        if (memory && allocations[n].start == memory)
            return allocations[n].start = NULL, munmap(allocations[n].mapping, allocations[n].mapped);
    return INVALID_VALUE;
}
static int on_device(const char *memory, size_t bytes) {
    for (int n = 0; n < MOST_ALLOCATIONS; n++) {
        const char *start = allocations[n].start;
        if (start && memory >= start && memory + bytes <= start + allocations[n].bytes) return 1;
    }
    return 0;
}
static int copy(char *to, int to_device, const char *from, int from_device, size_t bytes) {
    NEEDS_CONTEXT;
    if (on_device(to, bytes) != to_device || on_device(from, bytes) != from_device) return INVALID_VALUE;
    return memcpy(to, from, bytes), 0;
}
int cuMemcpyHtoD(char *to, const char *from, size_t bytes) { return copy(to, 1, from, 0, bytes); }
int cuMemcpyDtoH(char *to, const char *from, size_t bytes) { return copy(to, 0, from, 1, bytes); }
int cuMemcpyDtoD(char *to, const char *from, size_t bytes) { return copy(to, 1, from, 1, bytes); }
int cuMemsetD8(char *memory, unsigned char byte, size_t bytes) {
    NEEDS_CONTEXT;
    return on_device(memory, bytes) ? (memset(memory, byte, bytes), 0) : INVALID_VALUE;
}

typedef struct { double time; Queue *stream; } Event;
int cuEventCreate(Event **event, unsigned flags) { NEEDS_CONTEXT; return flags ? INVALID_VALUE : !(*event = calloc(1, sizeof **event)); }
int cuEventDestroy(Event *event) { NEEDS_CONTEXT; return free(event), 0; }
int cuEventSynchronize(Event *event) { NEEDS_CONTEXT; return event ? (drain(event->stream), fault) : INVALID_HANDLE; }
int cuStreamWaitEvent(Queue *stream, Event *event, unsigned flags) { return is_stream(stream) ? cuEventSynchronize(event) : INVALID_HANDLE; }
int cuEventRecord(Event *event, Queue *stream) {
    struct timespec now;
    NEEDS_CONTEXT;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return is_stream(stream) ? (*event = (Event){now.tv_sec * 1e3 + now.tv_nsec / 1e6, stream}, 0) : INVALID_HANDLE;
}
int cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    NEEDS_CONTEXT;
    return start->time && end->time ? (*milliseconds = end->time - start->time, 0) : INVALID_HANDLE;
}

int cuFuncSetAttribute(Function *function, int attribute, int value) { /* 8 is the shared memory that it may ask for */
    NEEDS_CONTEXT;
    return attribute == 8 && value <= MOST_SHARED ? (function->shared_bytes = value, 0) : INVALID_VALUE;
}

/* Like a real launch, this one succeeds even if the kernel faults. The next call reports that. */
int cuLaunchKernel(Function *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared_bytes, Queue *stream, void **parameters, void **extra) {
    const unsigned most[] = {0x7FFFFFFF, 65535, 65535, 1024, 1024, 64};
    Launch launch = {function, {gx, gy, gz, bx, by, bz, shared_bytes}};
    NEEDS_CONTEXT;
    if (!function || !is_stream(stream)) return INVALID_HANDLE;
    if (!parameters || extra || shared_bytes > function->shared_bytes || bx * by * bz > 1024) return INVALID_VALUE;
    for (int axis = 0; axis < 6; axis++)
        if (!launch.extents[axis] || launch.extents[axis] > most[axis]) return INVALID_VALUE;
    for (int n = 0; n < function->parameters; n++) launch.values[n] = *(uint64_t *)parameters[n];
    if (is_default(stream)) return perform(&launch), 0;
    stream->launches = realloc(stream->launches, ++stream->count * sizeof launch);
    return stream->launches[stream->count - 1] = launch, 0;
}
