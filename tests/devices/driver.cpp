// Stands in for libcuda where there is no GPU. A module is a shared library, named by its image.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, INVALID_DEVICE = 101, INVALID_CONTEXT = 201, NOT_FOUND = 500, NOT_READY = 600 };
static thread_local int contexts;
#define IN_CONTEXT if (!contexts) return INVALID_CONTEXT

extern "C" {
long capturing, copies, waits, launches, allocations, events, busy;
const void *last_stream, *last_source;

int cuInit(unsigned) { return SUCCESS; }
int cuDriverGetVersion(int *version) { return *version = 13000, SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { return *device = 0, ordinal ? INVALID_DEVICE : SUCCESS; }
int cuDeviceGetCount(int *count) { return *count = 1, SUCCESS; }
int cuDeviceGetName(char *name, int, int) { return strcpy(name, "Stand-in"), SUCCESS; }
int cuDeviceGetAttribute(int *value, int which, int) { return *value = which == 75 ? 9 : 0, SUCCESS; }
int cuDevicePrimaryCtxRetain(void **context, int) { return *context = &copies, SUCCESS; }
int cuCtxPushCurrent(void *) { return contexts++, SUCCESS; }
int cuCtxPopCurrent(void **) { IN_CONTEXT; return contexts--, SUCCESS; }
int cuStreamIsCapturing(void *, int *status) { IN_CONTEXT; return *status = capturing, SUCCESS; }
int cuStreamSynchronize(void *) { IN_CONTEXT; return waits++, SUCCESS; }
int cuEventCreate(void **event, unsigned) { IN_CONTEXT; return *event = &events, events++, SUCCESS; }
int cuEventRecord(void *, void *) { IN_CONTEXT; return SUCCESS; }
int cuEventQuery(void *) { return capturing ? INVALID_VALUE : busy ? NOT_READY : SUCCESS; }
int cuEventDestroy(void *) { IN_CONTEXT; return events--, SUCCESS; }
int cuMemFreeAsync(void *memory, void *) { IN_CONTEXT; return free(memory), allocations--, SUCCESS; }

int cuMemAllocAsync(void **memory, size_t size, void *) {
    IN_CONTEXT;
    if (posix_memalign(memory, 256, size)) return INVALID_VALUE;
    return memset(*memory, 0xA5, size), allocations++, SUCCESS;
}

int cuMemcpyHtoDAsync(void *to, const void *from, size_t size, void *) {
    IN_CONTEXT;
    return memcpy(to, from, size), last_source = from, copies++, SUCCESS;
}

int cuMemcpyDtoHAsync(void *to, const void *from, size_t size, void *stream) {
    return cuMemcpyHtoDAsync(to, from, size, stream);
}

int cuModuleLoadData(void **module, const char *image) {
    IN_CONTEXT;
    return (*module = dlopen(image, RTLD_NOW)) ? SUCCESS : INVALID_VALUE;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
    return *function = dlsym(module, "run_grid"), dlsym(module, name) ? SUCCESS : NOT_FOUND;
}

int cuLaunchKernel(void (*run)(unsigned, unsigned, void **), unsigned blocks, unsigned, unsigned,
                   unsigned threads, unsigned, unsigned, unsigned, void *stream, void **arguments, void **) {
    IN_CONTEXT;
    if (!blocks || blocks >> 31 || !threads || threads > 1024) return INVALID_VALUE;
    return run(blocks, threads, arguments), last_stream = stream, launches++, SUCCESS;
}

int cuGetProcAddress_v2(const char *name, void **function, int, unsigned long long, int *) {
    if (!strcmp(name, "cuGetProcAddress")) name = "cuGetProcAddress_v2";
    Dl_info self;
    dladdr(&copies, &self);
    return *function = dlsym(dlopen(self.dli_fname, RTLD_NOW), name), SUCCESS;
}
}
