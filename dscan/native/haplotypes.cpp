// Products of counts are exact up to 94 million haplotypes.
#include "dscan/native/haplotypes.h"

#include <algorithm>
#include <cmath>

namespace dscan {
namespace {

constexpr size_t kBatch = 256;

// The margins and the determinant of each pair's 2 x 2 table of haplotypes.
struct Margins {
  double total[kBatch], alt_a[kBatch], alt_b[kBatch], determinant[kBatch];
};

// NaN stays NaN.
inline double clipped(double x, double low) { return x < low ? low : x > 1 ? 1 : x; }

// The figures go through a local array so that the loop vectorises. Rows of `out` are `stride`
// long.
void write_figures(const Margins& m, size_t count, int64_t* n, double* out, size_t stride) {
  double figures[6][kBatch];
  for (size_t i = 0; i < count; ++i) {
    const double total = m.total[i], a = m.alt_a[i], b = m.alt_b[i];
    const double ref_a = total - a, ref_b = total - b;
    const double x = m.determinant[i], spread = (a * ref_a) * (b * ref_b);
    // A negative D has the limit of a positive one with the alleles of b exchanged.
    const double limit = std::min(a * (x < 0 ? b : ref_b), ref_a * (x < 0 ? ref_b : b));
    figures[0][i] = a / total;
    figures[1][i] = b / total;
    figures[2][i] = clipped(x / std::sqrt(spread), -1);
    figures[3][i] = clipped(x * x / spread, 0);
    figures[4][i] = x / (total * total);
    figures[5][i] = clipped(x / limit, -1);
  }
  std::copy_n(m.total, count, n);
  for (size_t k = 0; k < 6; ++k) std::copy_n(figures[k], count, out + k * stride);
}

}  // namespace

void haplotype_linkage(const int32_t* tables, size_t count, int64_t* n, double* out) {
  Margins m;
  for (size_t first = 0; first < count; first += kBatch) {
    const size_t size = std::min(kBatch, count - first);
    for (size_t i = 0; i < size; ++i) {
      const int32_t* t = tables + 4 * (first + i);
      m.total[i] = int64_t{t[0]} + t[1] + t[2] + t[3];
      m.alt_a[i] = t[2] + t[3];
      m.alt_b[i] = t[1] + t[3];
      m.determinant[i] = double(t[3]) * t[0] - double(t[2]) * t[1];
    }
    write_figures(m, size, n + first, out + first, count);
  }
}

void ml_linkage(const int32_t* tables, size_t count, Precision precision, int64_t* n, double* out) {
  Margins m;
  PhaseCounts pairs[kBatch];
  double cis[kBatch];
  for (size_t first = 0; first < count; first += kBatch) {
    const size_t size = std::min(kBatch, count - first);
    for (size_t i = 0; i < size; ++i) pairs[i] = PhaseCounts(tables + 9 * (first + i));
    estimate_cis(pairs, size, precision, cis);
    for (size_t i = 0; i < size; ++i) {
      const PhaseCounts& p = pairs[i];
      const double trans = p.double_hets - cis[i];
      m.total[i] = p.neither + p.only_b + p.only_a + p.both + 2 * p.double_hets;
      m.alt_a[i] = p.only_a + p.both + p.double_hets;
      m.alt_b[i] = p.only_b + p.both + p.double_hets;
      m.determinant[i] =
          (p.both + cis[i]) * (p.neither + cis[i]) - (p.only_a + trans) * (p.only_b + trans);
    }
    write_figures(m, size, n + first, out + first, count);
  }
}

}  // namespace dscan
