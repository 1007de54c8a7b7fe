// What headers need in order to serve host and device code alike.
#pragma once

#if defined(__CUDACC__)
#define DSCAN_INLINE __device__ __forceinline__
#define DSCAN_UNROLL _Pragma("unroll")
#define DSCAN_SQRT sqrt
#define DSCAN_LOG log
#else
#define DSCAN_INLINE inline __attribute__((always_inline))
#define DSCAN_UNROLL _Pragma("GCC unroll 16")
#define DSCAN_SQRT __builtin_sqrt
#define DSCAN_LOG __builtin_log
#endif

namespace dscan {

// The square root of a float, or of each lane of a vector of them.
template <class F>
DSCAN_INLINE F root_of(F x) {
#if defined(__CUDACC__)
  return sqrtf(x);
#else
  if constexpr (sizeof x == sizeof(float)) {
    return __builtin_sqrtf(x);
  } else {
    // Under -fno-math-errno this becomes one instruction.
    DSCAN_UNROLL
    for (unsigned lane = 0; lane < sizeof x / sizeof(float); ++lane)
      x[lane] = __builtin_sqrtf(x[lane]);
    return x;
  }
#endif
}

}  // namespace dscan
