// Lets g++ compile a CUDA kernel and run its grid. A block's threads take turns at each barrier.
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static
#define FUNCTION(name)                                                \
    static inline float name(float x) { return __builtin_##name##f(x); } \
    static inline double name(double x) { return __builtin_##name(x); }
FUNCTION(sqrt) FUNCTION(floor) FUNCTION(trunc) FUNCTION(rint)
static inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
static inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

// For the two instructions that a kernel spells in PTX.
static inline void convert(float &to, unsigned short from) { to = __builtin_bit_cast(_Float16, from); }
static inline void convert(unsigned short &to, float from) { to = __builtin_bit_cast(unsigned short, (_Float16)from); }

static struct { unsigned x; } blockIdx, blockDim, threadIdx;
static ucontext_t scheduler, threads[1024];
static char stacks[1024][1 << 17];
static void **given;
static unsigned running;

static inline void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }

template <unsigned long... I> struct Numbers {};
template <class... T, unsigned long... I> static void call(void (*kernel)(T...), Numbers<I...>) {
    kernel(*(T *)given[I]...);
}
template <class... T> static void call(void (*kernel)(T...)) {
    call(kernel, Numbers<__integer_pack(sizeof...(T))...>());
}

static void grid(unsigned blocks, unsigned count, void **arguments, void (*thread)(), bool has_barriers) {
    given = arguments, blockDim.x = count;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        for (threadIdx.x = running = 0; threadIdx.x < count; threadIdx.x++, running++) {
            if (!has_barriers) { thread(); continue; }
            ucontext_t *own = &threads[threadIdx.x];
            getcontext(own);
            own->uc_stack = {stacks[threadIdx.x], 0, sizeof stacks[0]}, own->uc_link = &scheduler;
            makecontext(own, thread, 0);
        }
        while (has_barriers && running) {
            for (threadIdx.x = count; threadIdx.x--;) swapcontext(&scheduler, &threads[threadIdx.x]);
            if (running && running < count) __builtin_trap();  // Only some reached a barrier.
        }
    }
}
