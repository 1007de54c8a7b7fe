// What the 90% interval of a pair's D' says for or against a haplotype block.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dscan {

// What a pair's interval shows, as bits. Each size of block has its own bar for strong LD.
enum Evidence : uint8_t {
  kRecombinant = 1,
  kStrongInTwo = 2,
  kStrongInFew = 4,
  kStrongInMany = 8,
  kEndsBlock = 16
};

// `counts` is [pair][genotype of a][genotype of b].
void find_evidence(const int32_t* counts, size_t pairs, uint8_t* out);

}  // namespace dscan
