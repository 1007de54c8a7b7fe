// The dense ceiling: bit pairs a second of a loop that only ANDs, counts and adds in registers.
// Prints a line for each way of counting that this processor has.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace {

constexpr long kRounds = 2'000'000;

// The empty asm statements make the compiler repeat every operation, at no cost of their own.
#define PRODUCTS(Type, kind, sums, step)                                                         \
  Type a{}, b{}, sum[sums] = {};                                                                 \
  for (long round = 0; round < kRounds; ++round) {                                               \
    _Pragma("GCC unroll 16") for (int i = 0; i < sums; ++i) {                                    \
      asm volatile("" : "+" kind(a), "+" kind(b));                                               \
      sum[i] = step;                                                                             \
    }                                                                                            \
  }                                                                                              \
  _Pragma("GCC unroll 16") for (int i = 0; i < sums; ++i) { asm volatile("" : : kind(sum[i])); } \
  return 8.0 * sizeof(Type) * sums * kRounds

#if defined(__x86_64__)
__attribute__((target("avx512f,avx512vpopcntdq"))) double avx512() {
  PRODUCTS(__m512i, "v", 16, sum[i] + _mm512_popcnt_epi64(a & b));
}

// AVX2 has no POPCNT. This looks up nibbles, with the operands already split into them.
__attribute__((target("avx2"))) double nibble_products() {
  const __m256i table = _mm256_set1_epi64x(0x0302020102010100);
  PRODUCTS(__m256i, "x", 8, sum[i] + _mm256_shuffle_epi8(table, a & b));
}

double avx2() { return nibble_products() / 2; }
#elif defined(__aarch64__)
double neon() { PRODUCTS(uint8x16_t, "w", 16, sum[i] + vcntq_u8(a & b)); }
#endif

#if defined(__x86_64__)
__attribute__((target("popcnt")))
#endif
double scalar() {
  PRODUCTS(uint64_t, "r", 8, sum[i] + __builtin_popcountll(a & b));
}

void report(const char* name, double (*loop)()) {
  double best = 0;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    const double bits = loop();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, bits / seconds.count());
  }
  std::printf("%s %g\n", name, best);
}

}  // namespace

int main() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vpopcntdq")) report("avx512", avx512);
  if (__builtin_cpu_supports("avx2")) report("avx2", avx2);
#elif defined(__aarch64__)
  report("neon", neon);
#endif
  report("scalar", scalar);
}
