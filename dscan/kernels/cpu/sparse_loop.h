// Sparse counting: a variant walks the lists of its carriers, adding up a panel's line for each.
//
// The cost follows the carriers of the walker, which is the rarer side. Missing calls are lists
// too: the walker's against the panel, and those of the panel's variants against the walkers. A
// rough step leaves those out, for rough.h, until that has to count too many pairs again.
#pragma once

#include "dscan/kernels/cpu/panels.h"
#include "dscan/kernels/cpu/plan.h"

namespace dscan {

class SparseLoop {
 public:
  explicit SparseLoop(const Routines& routines) : routines_(routines) {}

  void start(const Tile& tile, std::vector<Step> steps);
  // Returns false if it stopped because another walker's candidates might not fit in `out`.
  bool run(double threshold, Candidates& out);
  // In place of run(): adds to each side's `sums`, by place.
  void sum_r2(int64_t* const (&sums)[2]);

 private:
  struct Walker {
    Walked counts;
    std::vector<List> lists;  // [slab][plane], as far as it has walked
  };

  // What is missing in each variant of one panel, counted against the walkers' panel.
  struct MissingCounts {
    bool is_ready;
    int bits;
    Buffer<Line> counters;  // [walker, as transpose_bits orders them][group][plane][bit]
  };

  const Operand& operand(int side) const { return *tile_.sides[side]; }
  const Panels& panels(int side) const { return panels_[tile_.is_diagonal() ? 0 : side]; }
  void choose_roughness();
  void load_missing();
  void count(size_t step);
  void count_exactly(const Step& step);
  const Walked& counts_of(const Step& step, size_t walker);
  void seat_walkers(const Step& step);
  const List* lists_of(const Step& step, size_t walker, size_t slab);
  void walk(const Step& step);
  const MissingCounts& count_missing(const Step& step);
  int screen_roughly(const Step& step, int rank, const Walked& counts);
  void screen(const Step& step, size_t walker, Candidates& out);
  void keep(const Passed& passed, int walker, int partner, bool walker_is_a, Candidates& out) const;

  const Routines& routines_;
  Tile tile_{};
  int groups_ = 0, planes_ = 0;
  std::vector<Step> steps_;
  bool is_rough_ = false, is_close_ = false;
  int spare_recounts_ = 0;
  size_t next_ = 0, screened_ = 0;  // the step, and how many of its walkers are done
  Panels panels_[2];
  std::vector<Walker> walkers_;
  std::vector<MissingCounts> missing_;
  Buffer<uint16_t> entries_;
  uint16_t* room_ = nullptr;  // the first free list entry
  Buffer<Line> counters_, missing_counters_;
  size_t counter_lines_ = 0;  // for each walker
  Buffer<Summed> summed_[2];
  Passed passed_[kPanel];
};

}  // namespace dscan
