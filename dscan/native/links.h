// Pairs of variants that are in LD, as bits, and the greedy choices that are made from them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dscan {

// Variants are known by their offsets in a pass. Bit k of `bits[i]` says that `variant[i]` is
// linked to the variant `first_partner[i] + k`.
struct Links {
  size_t count;
  const int32_t* variant;
  const int32_t* first_partner;
  const uint64_t* bits;
};

// Give each variant its turn in PLINK 2's pruning. As its window slides along the ascending `keys`,
// variants enter it in groups. The groups take turns in order, each from its last to its first.
void find_pruning_turns(const int64_t* keys, size_t variants, int64_t reach, int32_t* turn);

// Let each variant meet its partners that are still kept, and drop the one of the two that has the
// higher `major` allele frequency; on a tie, the variant itself. Its turn ends when it is dropped.
// The links lead to earlier variants, and are sorted by turn and then by descending partner.
void prune(const Links& links, const double* major, bool* kept);

constexpr int32_t kNoClump = INT32_MAX;

// Let each lead that is in no clump take its partners: lower their `clump` to its own `turn`.
// The links go from a lead to weaker variants, and are sorted by the lead's turn.
//
// A lead must wait if its offset is `complete_below` or more, where links to it may be yet to
// come, or if a lead that waits is linked to it. Its links are then flagged in `must_wait`.
void take_clumps(const Links& links, size_t variants, const int32_t* turn, int64_t complete_below,
                 int32_t* clump, bool* must_wait);

}  // namespace dscan
