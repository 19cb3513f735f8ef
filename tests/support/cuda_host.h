// What NVRTC knows without an #include, declared for g++. It includes nothing, to compile quickly.
// The threads and the checks on memory are in cuda_host.cpp.

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one after another, so they can take turns with one copy
#define __align__(bytes) __attribute__((aligned(bytes)))
#define UNCHECKED __attribute__((no_sanitize("thread", "undefined")))

struct uint3 { unsigned x, y, z; };
constexpr int warpSize = 32;

extern "C" {
extern const uint3 *shim_indices;
void __syncthreads();
unsigned long long shim_shuffle(unsigned mask, unsigned long long bits, int lane);
int shim_lane();
void shim_atomic(void *address, unsigned long bytes);
extern char __bss_start[] __attribute__((visibility("hidden")));
extern char _end[] __attribute__((visibility("hidden")));
__attribute__((weak)) char *shim_shared[] = {__bss_start, _end};
}

namespace shim {

UNCHECKED inline uint3 index(int which) { return shim_indices[which]; }

template <class To, class From> UNCHECKED To bits(From value) {
    To result = To();
    __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

// A shuffle stays within its group of `width` lanes. A lane with no source keeps its own value.
template <class T> T shuffle(unsigned mask, T value, int source, int width) {
    int lane = shim_lane();
    if (source < 0 || source / width != lane / width) source = lane;
    return bits<T>(shim_shuffle(mask, bits<unsigned long long>(value), source));
}

// A parameter as Python sees it: its size, or the pointer's kind.
enum { READS = -1, WRITES = -2 };
template <class T> constexpr int kind = sizeof(T);
template <class T> constexpr int kind<T *> = WRITES;
template <class T> constexpr int kind<const T *> = READS;

struct Entry { void (*call)(void (*)(), void **); void (*kernel)(); int count; const int *kinds; };

template <class... P> struct Signature {
    static constexpr int kinds[] = {kind<P>..., 0};
    UNCHECKED static void call(void (*kernel)(), void **arguments) {
        struct Call {  // braces evaluate from left to right
            UNCHECKED Call(void (*kernel)(), P... values) { ((void (*)(P...))kernel)(values...); }
        };
        Call{kernel, *(P *)*arguments++...};
    }
};

template <class... P> UNCHECKED Entry entry(void (*kernel)(P...)) {
    return {Signature<P...>::call, (void (*)())kernel, sizeof...(P), Signature<P...>::kinds};
}

}  // namespace shim

#define threadIdx shim::index(0)
#define blockIdx shim::index(1)
#define blockDim shim::index(2)
#define gridDim shim::index(3)

// The unary plus promotes bool and the narrow integers to int, as CUDA's overloads do.
#define SHUFFLE(name, source) \
    template <class T> auto name(unsigned mask, T value, int n, int width = 32) { \
        return shim::shuffle(mask, +value, source, width); \
    }
SHUFFLE(__shfl_sync, shim_lane() / width * width + n % width)
SHUFFLE(__shfl_xor_sync, shim_lane() ^ n)
SHUFFLE(__shfl_down_sync, shim_lane() + n)
SHUFFLE(__shfl_up_sync, shim_lane() - n)

#define ATOMIC(name, result) \
    template <class T, class U> UNCHECKED T name(T *address, U operand) { \
        shim_atomic(address, sizeof(T)); \
        T old = *address, value = operand; \
        *address = result; \
        return old; \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicMax, old > value ? old : value)
ATOMIC(atomicExch, value)

#define VECTORS(T, name) \
    struct __align__(2 * sizeof(T)) name##2 { T x, y; }; \
    struct __align__(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; };
VECTORS(int, int) VECTORS(unsigned, uint) VECTORS(float, float) VECTORS(double, double)

template <class T> T __ldg(const T *address) { return *address; }

#define BITS(To, name, From) inline To name(From x) { return shim::bits<To>(x); }
BITS(float, __int_as_float, int)
BITS(float, __uint_as_float, unsigned)
BITS(int, __float_as_int, float)
BITS(unsigned, __float_as_uint, float)
BITS(double, __longlong_as_double, long long)
BITS(long long, __double_as_longlong, double)

#define ROUNDED(name, op) \
    inline float __f##name##_rn(float x, float y) { return x op y; } \
    inline double __d##name##_rn(double x, double y) { return x op y; }
ROUNDED(add, +) ROUNDED(sub, -) ROUNDED(mul, *) ROUNDED(div, /)

// CUDA has the C library's functions, and C++'s overloads of them for float.
#define MATH(name, floats, doubles, arguments) \
    extern "C" float name##f floats noexcept; \
    extern "C" double name doubles noexcept; \
    inline float name floats { return name##f arguments; }
#define UNARY(name) MATH(name, (float x), (double x), (x))
#define BINARY(name) MATH(name, (float x, float y), (double x, double y), (x, y))
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tanh) UNARY(erf)
UNARY(sqrt) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(trunc)
BINARY(pow) BINARY(fmod) BINARY(fmax) BINARY(fmin) BINARY(copysign)
MATH(fma, (float x, float y, float z), (double x, double y, double z), (x, y, z))

#define TEST(name) \
    inline bool name(float x) { return __builtin_##name(x); } \
    inline bool name(double x) { return __builtin_##name(x); }
TEST(isnan) TEST(isinf) TEST(isfinite) TEST(signbit)

#define ORDER(T) \
    inline T min(T x, T y) { return x < y ? x : y; } \
    inline T max(T x, T y) { return x > y ? x : y; }
ORDER(int) ORDER(unsigned) ORDER(long long) ORDER(unsigned long long)
