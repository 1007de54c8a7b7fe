// Hashing variants' IDs, and finding the position and alleles that an ID may spell.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dscan {

// Text i of `count` lies in `bytes` from starts[i] to starts[i + 1].
void hash_texts(const char* bytes, const int32_t* starts, size_t count, uint64_t* hashes);

constexpr size_t kCutsOfName = 6;

// Reads names such as 1:500, 1:500:A:G:imp, chr1_500_A_G_b38 and 1-500-A-G. Each gets a position,
// which is 0 if it spells none, and kCutsOfName ascending offsets in `bytes`: where its contig, its
// first allele and its second allele each start and end. What it lacks is empty.
void split_variant_names(const char* bytes, const int32_t* starts, size_t count, int64_t* positions,
                         int32_t* cuts);

}  // namespace dscan
