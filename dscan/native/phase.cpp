// The likelihood peaks where a cubic in the number in cis rises through 0, which it does at most
// twice. Bisection finds those roots in full, for many pairs at once, in a loop that vectorises.
//
// Only operations that IEEE 754 fixes are used, and CMakeLists.txt forbids fusing them. Their order
// decides the last bits of stored results, so do not rearrange the formulas.
#include "dscan/native/phase.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "dscan/native/targets.h"

namespace dscan {
namespace {

constexpr int kBatch = 64, kHalvings = 56;

// Positive where the likelihood falls as `cis` grows.
DSCAN_ALWAYS_INLINE double cubic(double neither, double only_b, double only_a, double both,
                                 double double_hets, double cis) {
  const double trans = double_hets - cis;
  return cis * (only_a + trans) * (only_b + trans) - trans * (both + cis) * (neither + cis);
}

double cubic(const PhaseCounts& p, double cis) {
  return cubic(p.neither, p.only_b, p.only_a, p.both, p.double_hets, cis);
}

// Intervals that each hold one root, with their pairs' counts.
struct Brackets {
  static constexpr int kRoom = 2 * kBatch;
  double neither[kRoom], only_b[kRoom], only_a[kRoom], both[kRoom], double_hets[kRoom];
  double low[kRoom], high[kRoom];
  int count = 0;

  // Returns the new interval's offset.
  int add(const PhaseCounts& p, double from, double to) {
    neither[count] = p.neither;
    only_b[count] = p.only_b;
    only_a[count] = p.only_a;
    both[count] = p.both;
    double_hets[count] = p.double_hets;
    low[count] = from;
    high[count] = to;
    return count++;
  }

  // The top of the range is a root where a haplotype is never seen. Bisection stops just short of
  // it, but perfect LD must be exactly 1.
  double root(int offset, const PhaseCounts& p) const {
    const double top = p.double_hets;
    return top - low[offset] < 1e-12 * top && cubic(p, top) == 0 ? top : low[offset];
  }
};

DSCAN_WIDEST void bisect(Brackets& b) {
  for (int halving = 0; halving < kHalvings; ++halving) {
    for (int i = 0; i < b.count; ++i) {
      const double low = b.low[i], high = b.high[i], middle = (low + high) / 2;
      const double value =
          cubic(b.neither[i], b.only_b[i], b.only_a[i], b.both[i], b.double_hets[i], middle);
      b.low[i] = value > 0 ? low : middle;
      b.high[i] = value > 0 ? middle : high;
    }
  }
}

// Newton's method reaches a rising root of the cubic from its outer side, `start`.
double rough_root(const PhaseCounts& p, double b, double c, double start) {
  const double constant = -p.double_hets * p.both * p.neither;
  double x = start;
  for (int i = 0; i < 60; ++i) {
    const double slope = (6 * x + 2 * b) * x + c;
    const double step = slope > 0 ? (((2 * x + b) * x + c) * x + constant) / slope : 0;
    x -= step;
    if (std::abs(step) < 1e-4) break;
  }
  return std::clamp(x, 0.0, p.double_hets);
}

// The C library's log rounds differently from one processor to the next.
double portable_log(double x) {
  // x is mantissa * 2^exponent, with the mantissa within a factor of sqrt(2) of 1.
  const double scaled = x * std::sqrt(0.5);
  int64_t bits;
  std::memcpy(&bits, &scaled, sizeof bits);
  const int64_t exponent = (bits >> 52) - 1022, power_bits = (1023 - exponent) << 52;
  double power;
  std::memcpy(&power, &power_bits, sizeof power);
  const double mantissa = x * power, z = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int k = 23; k > 0; k -= 2) series = 1.0 / k + series * z * z;
  return exponent * 0.6931471805599453 + 2 * z * series;
}

// Up to a constant.
double log_likelihood(const PhaseCounts& p, double cis) {
  const double trans = p.double_hets - cis;
  const double neither = p.neither + cis, only_b = p.only_b + trans;
  const double only_a = p.only_a + trans, both = p.both + cis;
  const auto term = [](double times, double x) {
    return times ? times * portable_log(std::max(x, 1e-300)) : 0;
  };
  return term(p.neither, neither) + term(p.only_b, only_b) + term(p.only_a, only_a) +
         term(p.both, both) + term(p.double_hets, neither * both + only_b * only_a);
}

// Rounding must not decide a tie, which goes to the lower root.
double likelier_root(const PhaseCounts& p, double lower, double upper) {
  if (lower == upper) return lower;
  const double at_lower = log_likelihood(p, lower);
  return log_likelihood(p, upper) - at_lower > 1e-12 * std::abs(at_lower) ? upper : lower;
}

void estimate_batch(const PhaseCounts* pairs, int count, Precision precision, double* cis) {
  constexpr int kNone = -1;
  Brackets brackets;
  int lower[kBatch], upper[kBatch];  // each pair's offsets among the brackets
  for (int i = 0; i < count; ++i) {
    const PhaseCounts& p = pairs[i];
    const double n = p.double_hets;
    lower[i] = upper[i] = kNone;
    cis[i] = 0;
    if (n == 0) continue;
    // The cubic is 2 x^3 + b x^2 + c x + a constant, and falls between its two turning points.
    const double b = p.both + p.neither - p.only_a - p.only_b - 3 * n;
    const double c =
        (p.only_a + n) * (p.only_b + n) + p.both * p.neither - n * (p.both + p.neither);
    const double spread = std::sqrt(std::max(b * b - 6 * c, 0.0));
    const double peak = std::clamp((-b - spread) / 6, 0.0, n);
    const double trough = std::clamp((-b + spread) / 6, 0.0, n);
    const bool has_lower = cubic(p, peak) >= 0, has_upper = !has_lower || cubic(p, trough) <= 0;
    if (precision == Precision::kRough) {
      cis[i] = rough_root(p, b, c, has_lower ? 0 : n);
      if (has_lower && has_upper) cis[i] = likelier_root(p, cis[i], rough_root(p, b, c, n));
    } else {
      if (has_lower) lower[i] = brackets.add(p, 0, peak);
      if (has_upper) upper[i] = brackets.add(p, trough, n);
    }
  }
  if (brackets.count == 0) return;
  bisect(brackets);
  for (int i = 0; i < count; ++i) {
    const PhaseCounts& p = pairs[i];
    if (lower[i] != kNone) cis[i] = brackets.root(lower[i], p);
    if (upper[i] == kNone) continue;
    const double root = brackets.root(upper[i], p);
    cis[i] = lower[i] == kNone ? root : likelier_root(p, cis[i], root);
  }
}

}  // namespace

void estimate_cis(const PhaseCounts* pairs, size_t count, Precision precision, double* cis) {
  for (size_t first = 0; first < count; first += kBatch)
    estimate_batch(pairs + first, std::min<size_t>(kBatch, count - first), precision, cis + first);
}

}  // namespace dscan
