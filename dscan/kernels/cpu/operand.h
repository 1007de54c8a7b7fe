// Packs a block's bit planes into the layout that the scan loops read.
#pragma once

#include <cstdlib>
#include <memory>
#include <vector>

#include "dscan/kernels/cpu/layout.h"

namespace dscan {

// One sample group of a block: bits[planes, then missing][variant][byte], low bit first. A sample
// is set in at most one plane, and bits that are no sample's are clear.
struct GroupBits {
  const uint8_t* bits;
  size_t row_bytes;
  int samples;
};

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};
template <class T>
using Aligned = std::unique_ptr<T[], Free>;

// Uninitialised memory that starts on a cache line.
template <class T>
Aligned<T> allocate(size_t count) {
  void* memory = std::aligned_alloc(64, (count * sizeof(T) / 64 + 1) * 64);
  if (!memory) throw std::bad_alloc();
  return Aligned<T>(static_cast<T*>(memory));
}

class Operand {
 public:
  Operand(const std::vector<GroupBits>& groups, int variants, int planes);

  const OperandView& view() const { return view_; }
  size_t bytes() const { return bytes_; }

 private:
  void cut_slabs(int group, int begin, int end);
  void pack(const GroupBits& source, int group, int first_word);
  void list_gaps();

  OperandView view_{};
  size_t bytes_ = 0;
  std::vector<Slab> slabs_;
  Aligned<uint32_t> values_, missing_;
  Aligned<int32_t> totals_;
  std::vector<Gap> gaps_;
  std::vector<size_t> first_gap_;
};

}  // namespace dscan
