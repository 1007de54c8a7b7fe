#include "dscan/native/correlate.h"

#include <algorithm>
#include <cmath>

namespace dscan {
namespace {

// An imputed call lies at the mean, so only samples called at both add to the covariance. Times
// both numbers of calls, that is an integer, which for a variant with itself is called * spread.
// So r does not depend on which variant is `a`, and perfect LD is exactly 1.
inline double covariance(const int32_t* t, const Moments& a, const Moments& b, int64_t samples) {
  const int64_t products = t[4] + 2 * (int64_t{t[5]} + t[7]) + 4 * int64_t{t[8]};
  // The same integer, rounded once, in half the time.
  if (a.called + b.called == 2 * samples && samples < 1 << 26) {
    return double(samples) * double(samples * products - a.sum * b.sum);
  }
  const int64_t het_a = t[3] + t[4] + t[5], hom_a = t[6] + t[7] + t[8];
  const int64_t het_b = t[1] + t[4] + t[7], hom_b = t[2] + t[5] + t[8];
  const int64_t n = t[0] + t[1] + t[2] + het_a + hom_a;
  const int64_t x = a.called * products - a.sum * (het_b + 2 * hom_b);
  const int64_t y = a.called * (het_a + 2 * hom_a) - a.sum * n;
  // It grows with the cube of the samples.
  if (samples < 1 << 20) return b.called * x - b.sum * y;
  return __int128{b.called} * x - __int128{b.sum} * y;
}

inline double scale(const Moments& variant) { return double(variant.called) * variant.spread; }

}  // namespace

template <class T>
bool correlate(const int32_t* a, const int32_t* b, const int32_t* counts, size_t pairs,
               const Correlations<T>& out) {
  // Kernels yield a row's pairs in runs.
  for (size_t i = 0; i < pairs;) {
    const int32_t place = a[i];
    const size_t row = int64_t{place} - out.first_a;
    if (row >= out.rows) return false;
    const Moments of_row = out.of_rows[row];
    const double row_scale = scale(of_row);
    T* const values = out.values + row * out.columns;
    for (; i < pairs && a[i] == place; ++i) {
      const size_t column = int64_t{b[i]} - out.first_b;
      if (column >= out.columns) return false;
      const Moments& of_column = out.of_columns[column];
      const double r = covariance(counts + 9 * i, of_row, of_column, out.samples) /
                       std::sqrt(row_scale * scale(of_column));
      values[column] = std::max(-1.0, std::min(1.0, r));
      if (out.is_symmetric) out.values[column * out.columns + row] = values[column];
    }
  }
  return true;
}

template bool correlate(const int32_t*, const int32_t*, const int32_t*, size_t,
                        const Correlations<float>&);
template bool correlate(const int32_t*, const int32_t*, const int32_t*, size_t,
                        const Correlations<double>&);

}  // namespace dscan
