// What headers need in order to serve host and device code alike.
#pragma once

#if defined(__CUDACC__)
#define DSCAN_INLINE __device__ __forceinline__
#define DSCAN_UNROLL _Pragma("unroll")
#define DSCAN_SQRT sqrt
#else
#define DSCAN_INLINE inline __attribute__((always_inline))
#define DSCAN_UNROLL _Pragma("GCC unroll 16")
#define DSCAN_SQRT __builtin_sqrt
#endif
