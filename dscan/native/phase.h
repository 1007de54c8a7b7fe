// The maximum-likelihood phase of a pair of variants, from their unphased genotypes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dscan {

// What a table of genotypes, [genotype of a][genotype of b], tells of the haplotypes behind it.
struct PhaseCounts {
  // The haplotypes whose phase is certain, by which variants carry ALT on them.
  double neither, only_b, only_a, both;
  // The samples whose phase is not.
  double double_hets;

  PhaseCounts() = default;
  explicit PhaseCounts(const int32_t* t)
      : neither(2.0 * t[0] + t[1] + t[3]),
        only_b(2.0 * t[2] + t[1] + t[5]),
        only_a(2.0 * t[6] + t[7] + t[3]),
        both(2.0 * t[8] + t[7] + t[5]),
        double_hets(t[4]) {}
};

// kRough is good to about 1e-4 of a sample and is quicker, for uses that show no digits.
enum class Precision { kFull, kRough };

// For each pair, estimates how many double heterozygotes are in cis: with both ALTs on one
// haplotype. Of two equally likely numbers it takes the lower. Every processor gives the same bits.
void estimate_cis(const PhaseCounts* pairs, size_t count, Precision precision, double* cis);

}  // namespace dscan
