// A block as sparse counting reads it: in order of rank, both by variant and by sample.
#pragma once

#include <vector>

#include "dscan/kernels/cpu/buffer.h"
#include "dscan/kernels/cpu/operand.h"

namespace dscan {

// Samples of one slab, as Routines::add_lines takes them.
struct List {
  const uint16_t* entries;
  int length;
};

class Panels {
 public:
  // Does nothing if it holds that block already.
  void load(const Operand& operand, const Routines& routines);
  // Needed before missing() and the lines of missing calls.
  void load_missing(const Operand& operand);
  bool holds(const Operand& operand) const { return serial_ == operand.serial(); }

  // Each slab is so short that a panel's lines for it stay in L2.
  const std::vector<Slab>& slabs() const { return slabs_; }

  // A panel's line for each sample of a slab. The plane after the last is that of missing calls.
  const Line* lines(int panel, int plane, int slab) const {
    return &by_sample_[(panel * planes_ + plane) * sample_lines_ + slabs_[slab].begin * 32 + slab];
  }

  // The most entries that the lists of one variant need, and that list() may write past them.
  size_t list_room() const {
    return size_t{32} * words_ + levels_ * slabs_.size() * kListStep + kListSpare;
  }
  // Lists the samples at a level, and moves `room` past them.
  List list(int rank, int level, int slab, uint16_t*& room) const;
  const List& missing(int rank, int slab) const { return missing_[rank * slabs_.size() + slab]; }

  // For haplotypes without missing calls: each variant's ALTs in the slabs after that one.
  const int32_t* alts_after(int slab) const { return &alts_after_[size_t(slab) * ranks_]; }

  // A variant's first plane. Its others follow at plane_words(), and the next at variant_words().
  const uint32_t* words(int rank) const { return by_variant_[row(0, rank)].words; }
  size_t plane_words() const { return row(1, 0) * kStrip; }
  size_t variant_words() const { return variant_lines_ * kStrip; }

 private:
  size_t row(int plane, int rank) const { return (size_t(plane) * ranks_ + rank) * variant_lines_; }
  void sort_variants(const Operand& operand, const Routines& routines);
  void transpose(int plane);
  void count_alts();

  const Routines* routines_ = nullptr;
  uint64_t serial_ = 0;
  bool lacks_missing_ = false;
  int levels_ = 0, planes_ = 0, words_ = 0, ranks_ = 0;
  size_t variant_lines_ = 0, sample_lines_ = 0;
  std::vector<Slab> slabs_;
  Buffer<Line> by_variant_;  // [plane][rank][words]
  Buffer<Line> by_sample_;   // [panel][plane][slab][a line of zeros to pad lists, then samples]
  Buffer<int32_t> alts_after_;
  std::vector<List> missing_;
  Buffer<uint16_t> missing_entries_;
};

}  // namespace dscan
