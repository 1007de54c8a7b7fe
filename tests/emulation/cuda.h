// As much of CUDA C++ as dscan's kernels use, for a host compiler. threads.cpp runs them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

// Reading <cmath> for these would take a third of the time that a kernel takes to compile.
extern "C" {
double sqrt(double) noexcept;
double log(double) noexcept;
float sqrtf(float) noexcept;
float fmaf(float, float, float) noexcept;
}

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static

struct alignas(8) int2 {
  int x, y;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(16) int4 {
  int x, y, z, w;
};
struct dim3 {
  unsigned x, y, z;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulation {

[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...);

// What a test can have the card do wrong. faults.py has their names, in the same order.
enum class Fault {
  kWrongPopc,           // It counts the bits that are clear.
  kWrongMma,            // It swaps two of a's fragments.
  kWrongWgmma,          // It halves the stride of b's descriptor.
  kShortWaitForCopies,  // cp.async.wait_group leaves one group too many under way.
  kIdleSyncthreads,     // It does nothing.
  kStuckMbarrier,       // It expects more bytes than it was told to, so its phase never ends.
  kMmaTraps,
  kEveryScanTraps,
};

// A bit for each Fault of the launch that is running.
extern unsigned faults;
inline bool has(Fault fault) { return faults >> static_cast<int>(fault) & 1; }

// Returns how many thread blocks went on to a second __syncthreads or issued a wgmma.
int run_grid(dim3 grid, unsigned threads, unsigned shared_bytes, void (*thread)(void**),
             void** arguments);

char* dynamic_shared();
char* shared_at(unsigned address);
void start_copy(void* to, uint4 value);
unsigned shuffle(unsigned mask, unsigned value, unsigned from_lane);

template <class... Types, size_t... kPlaces>
void call(void (*kernel)(Types...), void** arguments, std::index_sequence<kPlaces...>) {
  kernel(*static_cast<Types*>(arguments[kPlaces])...);
}

template <class... Types>
void call(void (*kernel)(Types...), void** arguments) {
  call(kernel, arguments, std::index_sequence_for<Types...>{});
}

// The parameters in NumPy's letters, with P for a pointer.
template <class... Types>
const char* parameters(void (*)(Types...)) {
  static const char letters[] = {(std::is_pointer_v<Types>           ? 'P'
                                  : std::is_same_v<Types, int>       ? 'i'
                                  : std::is_same_v<Types, unsigned>  ? 'I'
                                  : std::is_same_v<Types, long long> ? 'q'
                                  : std::is_same_v<Types, double>    ? 'd'
                                                                     : '?')...,
                                 0};
  return letters;
}

template <class To, class From>
To with_bits_of(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  __builtin_memcpy(&result, &value, sizeof result);
  return result;
}

}  // namespace emulation

int __syncthreads_or(int predicate);
void __syncthreads();
void __syncwarp(unsigned mask = ~0u);
[[noreturn]] inline void __trap() { emulation::fail("trap"); }
size_t __cvta_generic_to_shared(const void* pointer);

// Without a branch, since kernels unroll hundreds of these.
inline int __popc(unsigned bits) {
  return __builtin_popcount(bits ^ -unsigned{emulation::has(emulation::Fault::kWrongPopc)});
}

inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline float __uint_as_float(unsigned bits) { return emulation::with_bits_of<float>(bits); }
inline unsigned __float_as_uint(float value) { return emulation::with_bits_of<unsigned>(value); }

// A card multiplies by the reciprocal, and flushes that to zero where it is subnormal.
inline float __fdividef(float x, float y) {
  return x * (__builtin_fabsf(y) > 0x1p126f ? 0 : 1 / y);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selectors >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

template <class A, class B>
std::common_type_t<A, B> min(A a, B b) {
  return a < b || b != b ? a : b;
}

template <class A, class B>
std::common_type_t<A, B> max(A a, B b) {
  return a > b || b != b ? a : b;
}

template <class T>
T __ldg(const T* from) {
  return *from;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  using namespace emulation;
  return with_bits_of<T>(shuffle(mask, with_bits_of<unsigned>(value), lane));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_bits) {
  return __shfl_sync(mask, value, threadIdx.x ^ lane_bits);
}

// Threads take turns only at instructions that synchronize.
template <class T>
T atomicAdd(T* to, std::common_type_t<T> value) {
  return std::exchange(*to, *to + value);
}

#define EXPORTED extern "C" __attribute__((visibility("default")))
#define EXPORT_KERNEL(kernel)                                                                   \
  EXPORTED const char* parameters_of_##kernel() { return emulation::parameters(kernel); }       \
  EXPORTED int launch_of_##kernel(unsigned x, unsigned y, unsigned z, unsigned threads,         \
                                  unsigned shared_bytes, unsigned faults, void** arguments) {   \
    emulation::faults = faults;                                                                 \
    return emulation::run_grid(                                                                 \
        {x, y, z}, threads, shared_bytes, [](void** given) { emulation::call(kernel, given); }, \
        arguments);                                                                             \
  }
