// The float32 screens: cheap tests that every true hit passes.
//
// A screen sees a pair's counts as table[group][level of a][level of b] and returns a number that
// is negative only if the pair is certainly below the threshold. `F` is a float or a vector of
// floats with one pair to a lane. The header needs no library, so that device code can share it.
//
// A screen with kBounded also has may_reach(a, b), which is false only if no pair of two runs of
// variants can reach the threshold. The cutoff's margin covers the rounding in bounds.h too.
#pragma once

#include "dscan/kernels/bounds.h"
#include "dscan/kernels/inline.h"

namespace dscan {

// Each screen below bounds its rounding error on the square root of its statistic by `scale`
// times a few dozen float32 roundings of 6e-8. This lowers the root by well over that.
DSCAN_INLINE float lowered(double threshold, double scale) {
  const double root = DSCAN_SQRT(threshold) * (1 - 1e-5) - 1e-5 * scale;
  return root > 0 ? static_cast<float>(root * root) : 0.0f;
}

// With x cases and y controls in a cell, pseudocounts included, and f and g their shares of the
// whole table, chi8 = sum((x g - y f)^2 / (x + y)) / (f g). Its root is a norm of the differences,
// so by Cauchy-Schwarz their rounding errors move it by a few roundings of sqrt(table total).
template <bool kProportional>
struct Chi8Screen {
  static constexpr int kGroups = 2, kLevels = 3;
  static constexpr bool kBounded = false;
  float cutoff;

  DSCAN_INLINE Chi8Screen(double threshold, double samples)
      : cutoff(lowered(threshold, DSCAN_SQRT(samples + 18))) {}

  template <class F>
  DSCAN_INLINE F operator()(const F (&table)[2][3][3], const F (&n)[2]) const {
    const float added = kProportional ? 0.0f : 9.0f;
    const F inverse = 1.0f / (n[0] + n[1] + 2 * added);
    const F f = (n[0] + added) * inverse, g = (n[1] + added) * inverse;
    F sum = F{};
    DSCAN_UNROLL
    for (int i = 0; i < 3; ++i) {
      F square[3], total[3];
      DSCAN_UNROLL
      for (int j = 0; j < 3; ++j) {
        const F x = table[0][i][j], y = table[1][i][j];
        // Proportional pseudocounts cancel in the difference.
        const F difference = kProportional ? x * g - y * f : (x + 1.0f) * g - (y + 1.0f) * f;
        square[j] = difference * difference;
        total[j] = x + y + 2.0f;
      }
      // Division is slow, so three cells share a denominator.
      const F both = total[0] * total[1];
      sum += ((square[0] * total[1] + square[1] * total[0]) * total[2] + square[2] * both) /
             (both * total[2]);
    }
    return sum - cutoff * f * g;
  }
};

// r2 of haplotypes. Neither product in the determinant exceeds the root of the denominator, so
// their cancellation costs r only a few roundings, whatever the frequencies.
struct HaplotypeR2Screen {
  static constexpr int kGroups = 1, kLevels = 2;
  static constexpr bool kBounded = true;
  float cutoff;

  DSCAN_INLINE HaplotypeR2Screen(double threshold, double) : cutoff(lowered(threshold, 1)) {}

  DSCAN_INLINE bool may_reach(const Run& a, const Run& b) const {
    return bounds::odds_allow<2>(a, b, cutoff) && bounds::odds_allow<2>(b, a, cutoff);
  }

  template <class F>
  DSCAN_INLINE F operator()(const F (&table)[1][2][2], const F (&)[1]) const {
    const auto& t = table[0];
    const F determinant = t[0][0] * t[1][1] - t[0][1] * t[1][0];
    const F spread_a = (t[0][0] + t[0][1]) * (t[1][0] + t[1][1]);
    const F spread_b = (t[0][0] + t[1][0]) * (t[0][1] + t[1][1]);
    return determinant * determinant - cutoff * spread_a * spread_b;
  }
};

// r2 of allele counts. The textbook sums cancel badly when ALT is nearly fixed. Instead the
// covariance is summed over the four ways to cut the table into 2 x 2, each as safe as above, and
// the variances are sums of positive terms.
struct GenotypeR2Screen {
  static constexpr int kGroups = 1, kLevels = 3;
  static constexpr bool kBounded = true;
  float cutoff;

  DSCAN_INLINE GenotypeR2Screen(double threshold, double) : cutoff(lowered(threshold, 1)) {}

  DSCAN_INLINE bool may_reach(const Run& a, const Run& b) const {
    return bounds::cuts_allow(a, b, cutoff) && bounds::carriers_allow(a, b, cutoff) &&
           bounds::carriers_allow(b, a, cutoff);
  }

  template <class F>
  static DSCAN_INLINE F spread(F n0, F n1, F n2) {
    return n1 * (n0 + n2) + 4.0f * n0 * n2;
  }

  // The two determinants of a table of two rows.
  template <class F>
  static DSCAN_INLINE F cuts(const F (&low)[3], const F (&high)[3]) {
    return (low[0] * (high[1] + high[2]) - high[0] * (low[1] + low[2])) +
           ((low[0] + low[1]) * high[2] - (high[0] + high[1]) * low[2]);
  }

  template <class F>
  DSCAN_INLINE F operator()(const F (&table)[1][3][3], const F (&)[1]) const {
    const auto& t = table[0];
    F lower[3], upper[3], row[3], column[3];
    DSCAN_UNROLL
    for (int i = 0; i < 3; ++i) {
      lower[i] = t[0][i] + t[1][i];
      upper[i] = t[1][i] + t[2][i];
      row[i] = t[i][0] + t[i][1] + t[i][2];
      column[i] = lower[i] + t[2][i];
    }
    const F covariance = cuts(t[0], upper) + cuts(lower, t[2]);
    return covariance * covariance -
           cutoff * spread(row[0], row[1], row[2]) * spread(column[0], column[1], column[2]);
  }
};

// A bound on r2 by maximum likelihood. D grows with the share of double heterozygotes that have
// both ALTs on one haplotype, and the margins stay, so r2 is greatest with all or with none.
struct LikeliestR2Screen {
  static constexpr int kGroups = 1, kLevels = 3;
  static constexpr bool kBounded = true;
  float cutoff;

  DSCAN_INLINE LikeliestR2Screen(double threshold, double) : cutoff(lowered(threshold, 1)) {}

  DSCAN_INLINE bool may_reach(const Run& a, const Run& b) const {
    return bounds::odds_allow<3>(a, b, cutoff) && bounds::odds_allow<3>(b, a, cutoff);
  }

  template <class F>
  DSCAN_INLINE F operator()(const F (&table)[1][3][3], const F (&)[1]) const {
    const auto& t = table[0];
    const F neither = 2.0f * t[0][0] + t[1][0] + t[0][1], both = 2.0f * t[2][2] + t[1][2] + t[2][1];
    const F only_a = 2.0f * t[2][0] + t[1][0] + t[2][1],
            only_b = 2.0f * t[0][2] + t[1][2] + t[0][1];
    const F doubt = t[1][1];
    const F most = (neither + doubt) * (both + doubt) - only_a * only_b;
    const F least = neither * both - (only_a + doubt) * (only_b + doubt);
    const F determinant = most > -least ? most : least;
    const F spread_a = (neither + only_b + doubt) * (only_a + both + doubt);
    const F spread_b = (neither + only_a + doubt) * (only_b + both + doubt);
    return determinant * determinant - cutoff * spread_a * spread_b;
  }
};

// The screens by the names that contract.py gives them.
namespace screens {
using chi8_paper = Chi8Screen<false>;
using chi8_proportional = Chi8Screen<true>;
using r2_haplotype = HaplotypeR2Screen;
using r2_genotype = GenotypeR2Screen;
using r2_ml = LikeliestR2Screen;
}  // namespace screens

template <class Screen>
struct Tag {
  using Type = Screen;
};

// Calls visit(name, Tag<Screen>) for every screen.
template <class Visit>
DSCAN_INLINE void for_each_screen(Visit&& visit) {
  visit("chi8_paper", Tag<screens::chi8_paper>{});
  visit("chi8_proportional", Tag<screens::chi8_proportional>{});
  visit("r2_haplotype", Tag<screens::r2_haplotype>{});
  visit("r2_genotype", Tag<screens::r2_genotype>{});
  visit("r2_ml", Tag<screens::r2_ml>{});
}

// Calls visit(Tag<Screen>) for the screen at that place in for_each_screen.
template <class Visit>
DSCAN_INLINE void with_screen(int wanted, Visit&& visit) {
  int place = 0;
  for_each_screen([&](const char*, auto tag) {
    if (place++ == wanted) visit(tag);
  });
}

}  // namespace dscan
