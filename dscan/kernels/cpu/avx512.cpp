// AVX-512 with VPOPCNTDQ. counting.h gives the contract.
#include <immintrin.h>

#include "dscan/kernels/cpu/scan_loop.h"

namespace dscan {
namespace {

struct Avx512 {
  static constexpr int kLanes = 16, kSums = 16, kSteps = 1 << 20;
  typedef int32_t Int __attribute__((vector_size(64)));
  typedef float Float __attribute__((vector_size(64)));
  using Sum = Int;

  static DSCAN_INLINE Int load(const uint32_t* words) { return Int(_mm512_load_si512(words)); }
  static DSCAN_INLINE Int broadcast(uint32_t word) { return Int(_mm512_set1_epi32(word)); }
  static DSCAN_INLINE Sum add(Sum sum, Int a, Int b) {
    return sum + Int(_mm512_popcnt_epi32(__m512i(a & b)));
  }
  static DSCAN_INLINE Int widen(Sum sum) { return sum; }
  static DSCAN_INLINE unsigned not_negative(Float x) {
    return _mm512_cmp_ps_mask(x, _mm512_setzero_ps(), _CMP_NLT_UQ);
  }
};

}  // namespace

size_t scan_avx512(int screen, ScanRequest& request) { return scan_with<Avx512>(screen, request); }

}  // namespace dscan
