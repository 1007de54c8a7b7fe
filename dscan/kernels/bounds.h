// Bounds on a statistic from the variants' own counts, by which kernels skip runs of pairs.
//
// A pair's table has the variants' counts as its margins, less the samples that are missing at the
// other variant. Each bound holds for every such table, so it loses no hit. The header needs no
// library, so that device code can share it.
#pragma once

#include "dscan/kernels/inline.h"

namespace dscan {

// What is known of each variant in a run, over all its samples. Level 0 is the major homozygote
// or allele here, be it REF or ALT, since r2 does not depend on that. With two levels, the third
// count is 0. Runs of variants with like frequencies give the tightest bounds.
struct Run {
  float least[3], most[3];  // the range of the number of samples at each level
  float missing;            // the most missing calls of any variant
};

namespace bounds {

DSCAN_INLINE float smaller(float x, float y) { return x < y ? x : y; }
DSCAN_INLINE float larger(float x, float y) { return x > y ? x : y; }

DSCAN_INLINE float minor_alleles(const float (&n)[3]) { return n[1] + 2 * n[2]; }

template <int kLevels>
DSCAN_INLINE float major_alleles(const float (&n)[3]) {
  return kLevels == 2 ? n[0] : 2 * n[0] + n[1];
}

// The fewest samples that a level of `run` has in any pair with `other`.
DSCAN_INLINE float fewest(const Run& run, int level, const Run& other) {
  // Counts above 2^24 were rounded, and the difference must still not be too high.
  return larger(run.least[level] * (1 - 3e-7f) - other.missing, 0);
}

// n^2 times the variance of allele counts, which grows with each count.
DSCAN_INLINE float least_spread(const Run& run, const Run& other) {
  const float n0 = fewest(run, 0, other), n1 = fewest(run, 1, other), n2 = fewest(run, 2, other);
  return n1 * (n0 + n2) + 4 * n0 * n2;
}

// Between haplotypes, r2 is at most the odds of a's minor allele over those of b's. That holds
// for any haplotype frequencies with these margins, so for the likeliest ones too.
template <int kLevels>
DSCAN_INLINE bool odds_allow(const Run& a, const Run& b, float r2) {
  constexpr float kCopies = kLevels - 1;
  const float gone_a = kCopies * b.missing, gone_b = kCopies * a.missing;
  const float least_major_a = larger(major_alleles<kLevels>(a.least) * (1 - 3e-7f) - gone_a, 0);
  const float least_minor_b = larger(minor_alleles(b.least) * (1 - 3e-7f) - gone_b, 0);
  return minor_alleles(a.most) * major_alleles<kLevels>(b.most) >=
         r2 * least_major_a * least_minor_b;
}

// The covariance of allele counts is a sum of the determinants of the four ways to cut the table
// into 2 x 2, and the margins of each cut limit its determinant in either direction.
DSCAN_INLINE bool cuts_allow(const Run& a, const Run& b, float r2) {
  const float above_a[] = {a.most[1] + a.most[2], a.most[2]};
  const float above_b[] = {b.most[1] + b.most[2], b.most[2]};
  const float below_a[] = {a.most[0], a.most[0] + a.most[1]};
  const float below_b[] = {b.most[0], b.most[0] + b.most[1]};
  float along = 0, against = 0;
  DSCAN_UNROLL
  for (int cut = 0; cut < 4; ++cut) {
    const int i = cut / 2, j = cut % 2;
    along += smaller(above_a[i] * below_b[j], below_a[i] * above_b[j]);
    against += smaller(above_a[i] * above_b[j], below_a[i] * below_b[j]);
  }
  const float covariance = larger(along, against);
  return covariance * covariance >= r2 * least_spread(a, b) * least_spread(b, a);
}

// The cuts say nothing once b's missing calls could hide all of a's carriers. But with m minor
// alleles of a left, the covariance is at most m times b's major alleles, and a's spread is at
// least m times its major homozygotes.
DSCAN_INLINE bool carriers_allow(const Run& a, const Run& b, float r2) {
  const float minor_a = minor_alleles(a.most), major_b = major_alleles<3>(b.most);
  return minor_a * major_b * major_b >= r2 * fewest(a, 0, b) * least_spread(b, a);
}

}  // namespace bounds
}  // namespace dscan
