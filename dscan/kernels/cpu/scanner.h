// Scans tiles one after another, each in the way that its data make cheaper.
#pragma once

#include <string>
#include <vector>

#include "dscan/kernels/cpu/sparse_loop.h"

namespace dscan {

// The instruction sets that this processor runs, fastest first.
std::vector<std::string> instruction_sets();

// Both ways give the same hits.
enum class Counting { kCheaper, kDense, kSparse };

// It keeps its working memory from tile to tile, and serves one thread at a time.
class Scanner {
 public:
  // The least capacity that next() takes.
  static constexpr size_t kLeastRoom = kPatchPairs;

  Scanner(const std::string& instruction_set, Counting counting);

  // The operands must last until the tile is done; `spans`, one for each variant of `a`, are
  // copied. Returns the way that it chose.
  Counting start(const std::string& screen, double threshold, const Operand& a, const Operand& b,
                 const Span* spans);
  // Adds candidates to `out`, and returns whether the tile is done. The threshold may have risen.
  bool next(double threshold, Candidates& out);
  // As CpuKernel.sum_r2 in __init__.py. Returns false, and adds nothing, if scanning is the better
  // way.
  bool sum_r2(const Operand& a, const Operand& b, const Span* spans, int64_t* const (&sums)[2]);
  // The number of counts that each candidate has.
  int cells() const { return cells_; }

 private:
  const Routines& routines_;
  const Counting asked_;
  Counting chosen_ = Counting::kSparse;
  int screen_ = 0, cells_ = 0;
  std::vector<Span> spans_;
  DenseScan dense_{};
  Buffer<int32_t> scratch_;
  SparseLoop sparse_;
};

}  // namespace dscan
