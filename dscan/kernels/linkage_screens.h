// The screens of LD. screens.h says what a screen is.
#pragma once

#include "dscan/kernels/bounds.h"
#include "dscan/kernels/margin.h"

namespace dscan {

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

  // n^2 times the covariance and the variances.
  template <class F>
  static DSCAN_INLINE void moments(const F (&t)[3][3], F& covariance, F& spread_a, F& spread_b) {
    F lower[3], upper[3], row[3], column[3];
    DSCAN_UNROLL
    for (int i = 0; i < 3; ++i) {
      lower[i] = t[0][i] + t[1][i];
      upper[i] = t[1][i] + t[2][i];
      row[i] = t[i][0] + t[i][1] + t[i][2];
      column[i] = lower[i] + t[2][i];
    }
    covariance = cuts(t[0], upper) + cuts(lower, t[2]);
    spread_a = spread(row[0], row[1], row[2]);
    spread_b = spread(column[0], column[1], column[2]);
  }

  template <class F>
  DSCAN_INLINE F operator()(const F (&table)[1][3][3], const F (&)[1]) const {
    F covariance, spread_a, spread_b;
    moments(table[0], covariance, spread_a, spread_b);
    return covariance * covariance - cutoff * spread_a * spread_b;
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

}  // namespace dscan
