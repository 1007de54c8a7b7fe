// The figures of LD between haplotypes, as stats/linkage.py gives them. Both functions write each
// pair's number of haplotypes to `n`, and [freq_a, freq_b, r, r2, d, dprime][pair] to `out`.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dscan/native/phase.h"

namespace dscan {

// `tables` counts haplotypes: [pair][allele of a][allele of b].
void haplotype_linkage(const int32_t* tables, size_t count, int64_t* n, double* out);

// `tables` counts samples: [pair][genotype of a][genotype of b]. Their phase is estimated.
void ml_linkage(const int32_t* tables, size_t count, Precision precision, int64_t* n, double* out);

}  // namespace dscan
