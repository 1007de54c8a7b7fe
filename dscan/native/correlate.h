// Pearson's r of ALT counts from a pair's table, with missing calls at their variant's mean.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dscan {

// Of one variant, over all the samples at which it is called.
struct Moments {
  int64_t called, sum;
  int64_t spread;  // `called` times the sum of squares, less the square of `sum`
};

// A rectangle of a tile. Row 0 is the variant `first_a` of one block, and column 0 likewise.
template <class T>
struct Correlations {
  T* values;
  size_t rows, columns;
  int32_t first_a, first_b;
  const Moments *of_rows, *of_columns;
  int64_t samples;    // called or not
  bool is_symmetric;  // rows and columns are the same variants, and each pair fills two places
};

// `counts` is [pair][genotype of a][genotype of b]. Returns false if a pair lies outside `out`.
template <class T>
bool correlate(const int32_t* a, const int32_t* b, const int32_t* counts, size_t pairs,
               const Correlations<T>& out);

}  // namespace dscan
