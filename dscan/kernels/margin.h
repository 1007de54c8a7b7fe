// The margin by which a float32 screen keeps every true hit.
#pragma once

#include "dscan/kernels/inline.h"

namespace dscan {

// Each screen bounds its rounding error on the square root of its statistic by `scale`
// times a few dozen float32 roundings of 6e-8. This lowers the root by well over that.
DSCAN_INLINE float lowered(double threshold, double scale) {
  const double root = DSCAN_SQRT(threshold) * (1 - 1e-5) - 1e-5 * scale;
  return root > 0 ? static_cast<float>(root * root) : 0.0f;
}

}  // namespace dscan
