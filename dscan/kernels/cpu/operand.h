// Packs a block's bit planes into the layout that the scan loops read.
#pragma once

#include <vector>

#include "dscan/kernels/cpu/buffer.h"
#include "dscan/kernels/cpu/layout.h"
#include "dscan/kernels/cpu/ranking.h"
#include "dscan/kernels/trait_screens.h"

namespace dscan {

// One sample group of a block: bits[planes, then missing][variant][byte], low bit first. A sample
// is set in at most one plane, and bits that are no sample's are clear.
struct GroupBits {
  const uint8_t* bits;
  size_t row_bytes;
  int samples;
};

class Operand {
 public:
  // `trait` is empty, or has the words of TraitFacts and then a weight for each word of bits.
  Operand(const std::vector<GroupBits>& groups, int variants, int planes,
          std::vector<int32_t> trait = {});

  const OperandView& view() const { return view_; }
  size_t bytes() const { return bytes_; }
  const Ranking& ranking() const { return ranking_; }
  // Unique within a process, unlike the address, which a later operand may reuse.
  uint64_t serial() const { return serial_; }
  // Each group's words, in the fewest slabs of about equal length that are at most `longest`.
  std::vector<Slab> cut_slabs(int longest) const;

 private:
  void pack(const GroupBits& source, int group);
  void list_gaps();
  void weigh();

  OperandView view_{};
  size_t bytes_ = 0;
  uint64_t serial_;
  int first_word_[kMaxGroups + 1] = {};
  Ranking ranking_;
  std::vector<int32_t> trait_;
  TraitFacts facts_{};
  std::vector<Slab> slabs_;
  Buffer<uint32_t> values_, missing_;
  Buffer<int32_t> totals_;
  std::vector<Gap> gaps_;
  std::vector<size_t> first_gap_;
};

}  // namespace dscan
