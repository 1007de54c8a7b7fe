#include "dscan/native/links.h"

#include <algorithm>
#include <vector>

namespace dscan {

void find_pruning_turns(const int64_t* keys, size_t variants, int64_t reach, int32_t* turn) {
  size_t window_start = 0;
  for (size_t start = 0, stop = 0; start < variants; start = stop) {
    while (keys[start] - keys[window_start] > reach) ++window_start;
    while (stop < variants && keys[stop] - keys[window_start] <= reach) ++stop;
    for (size_t variant = start; variant < stop; ++variant)
      turn[variant] = start + stop - 1 - variant;
  }
}

void prune(const Links& links, const double* major, bool* kept) {
  // Frequencies that differ only by rounding are a tie.
  constexpr double kTie = 1 + 0x1p-44;
  int32_t finished = -1;
  for (size_t i = 0; i < links.count;) {
    const int32_t variant = links.variant[i];
    const int32_t first = links.first_partner[i];
    // A kernel may return to a tile, which then gives the same word in several parts.
    uint64_t bits = 0;
    while (i < links.count && links.variant[i] == variant && links.first_partner[i] == first)
      bits |= links.bits[i++];
    while (bits && variant != finished) {
      const int nearest = 63 - __builtin_clzll(bits);
      bits ^= uint64_t(1) << nearest;
      const int32_t partner = first + nearest;
      if (!kept[partner]) continue;
      if (major[partner] <= major[variant] * kTie) {
        kept[variant] = false;
        finished = variant;
      } else {
        kept[partner] = false;
      }
    }
  }
}

void take_clumps(const Links& links, size_t variants, const int32_t* turn, int64_t complete_below,
                 int32_t* clump, bool* must_wait) {
  std::vector<bool> may_be_taken(variants);
  for (size_t i = 0; i < links.count; ++i) {
    const int32_t lead = links.variant[i];
    const bool is_taken = clump[lead] != kNoClump;
    must_wait[i] = !is_taken && (lead >= complete_below || may_be_taken[lead]);
    if (is_taken) continue;
    for (uint64_t bits = links.bits[i]; bits; bits &= bits - 1) {
      const int32_t partner = links.first_partner[i] + __builtin_ctzll(bits);
      if (must_wait[i]) {
        may_be_taken[partner] = true;
      } else {
        clump[partner] = std::min(clump[partner], turn[lead]);
      }
    }
  }
}

}  // namespace dscan
