// As much of CUDA C++ as dscan's kernels use, for a host compiler. threads.cpp runs them.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#define __CUDACC__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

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

extern dim3 threadIdx, blockIdx;

int __syncthreads_or(int predicate);
inline void __syncthreads() { __syncthreads_or(0); }
[[noreturn]] void __trap();
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }

// Threads take turns only at barriers and at mma.
inline unsigned atomicAdd(unsigned* to, unsigned value) { return std::exchange(*to, *to + value); }

size_t __cvta_generic_to_shared(const void* pointer);

// cupy.py turns each asm statement into one of these, with the operands in the order of its text.
void ptx_mma_sync_aligned_m16n8k256_row_col_s32_b1_b1_s32_and_popc(
    int& d0, int& d1, int& d2, int& d3, unsigned a0, unsigned a1, unsigned a2, unsigned a3,
    unsigned b0, unsigned b1, int c0, int c1, int c2, int c3);
void ptx_cp_async_commit_group();
void ptx_cp_async_wait_group(int pending);

namespace emulation {

char* shared_at(unsigned address);
void start_copy(void* to, uint4 value);
// Returns how many thread blocks went on to a second barrier.
int run_grid(dim3 grid, unsigned threads, void (*thread)(void**), void** arguments);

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
  static const char letters[] = {(std::is_pointer_v<Types>          ? 'P'
                                  : std::is_same_v<Types, int>      ? 'i'
                                  : std::is_same_v<Types, unsigned> ? 'I'
                                  : std::is_same_v<Types, double>   ? 'd'
                                                                    : '?')...,
                                 0};
  return letters;
}

}  // namespace emulation

// Inline, so that a sanitizer sees both addresses.
inline void ptx_cp_async_cg_shared_global(unsigned address, const void* from, int bytes) {
  if (bytes != sizeof(uint4)) __trap();
  uint4* to = reinterpret_cast<uint4*>(emulation::shared_at(address));
  // Until the copy has been waited for, its place holds nothing of use.
  *to = uint4{0xdeadbeef, 0xdeadbeef, 0xdeadbeef, 0xdeadbeef};
  emulation::start_copy(to, *static_cast<const uint4*>(from));
}

#define EXPORT_KERNEL(kernel)                                                                 \
  extern "C" const char* parameters() { return emulation::parameters(kernel); }               \
  extern "C" int launch(unsigned x, unsigned y, unsigned threads, void** arguments) {         \
    return emulation::run_grid(                                                               \
        {x, y, 1}, threads, [](void** given) { emulation::call(kernel, given); }, arguments); \
  }
