// What the vector code reads and writes. Plain data only: files built for different instruction
// sets include this, and must not share any inline code that the linker could mix up.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dscan {

struct TraitFacts;

// A strip is 16 variants, interleaved so that one cache line holds the same word of each.
constexpr int kStrip = 16;
constexpr int kMaxGroups = 2, kMaxPlanes = 2, kMaxCells = kMaxGroups * 9;

struct alignas(64) Line {
  uint32_t words[kStrip];
};

// A run of words, all of one sample group.
struct Slab {
  int group, begin, end;
};

// A word in which a variant has missing calls.
struct Gap {
  uint32_t word, bits;
};

// A block, laid out for counting. Variants are padded with empty ones to whole patches.
struct OperandView {
  int variants, groups, planes, words, slab_count;
  int group_size[kMaxGroups];
  const Slab* slabs;        // each short enough for a strip of it to stay in L1
  const uint32_t* values;   // [strip][word][plane][kStrip]
  const int32_t* totals;    // [strip][group][planes, then missing][kStrip]
  const uint32_t* missing;  // [strip][word][kStrip]; null when no call is missing
  const Gap* gaps;          // sorted by slab, then variant
  const size_t* first_gap;  // [slab][padded variant], and one more for the end
  size_t padded_variants;
  // With a trait, all slabs are of group 0, and group 1 is the sum of its samples' weights.
  const int32_t* weights;  // [word]
  const TraitFacts* facts;
};

// A variant of side A is paired with those of side B in [start, stop) but not [skip_start,
// skip_stop).
struct Span {
  int32_t start, skip_start, skip_stop, stop;
};

struct Candidates {
  size_t found, capacity;
  int32_t *a, *b;
  int32_t* counts;  // [candidate][group][level of a][level of b]
};

// ---- Dense counting

// A patch is the 64 x 64 pairs whose counts are held at once.
constexpr int kPatchStrips = 4;
constexpr int kPatch = kPatchStrips * kStrip;
constexpr int kPatchPairs = kPatch * kPatch;

struct DenseScan {
  OperandView a, b;
  const Span* spans;  // one for each variant of a
  double threshold;
  int64_t patch;     // the next patch to scan
  int32_t* scratch;  // kMaxCells for each pair of a patch, aligned to a cache line
};

// ---- Sparse counting

// A panel is 512 variants, so that a line holds one bit of each: that of variant v is bit v / 16
// of word v % 16.
constexpr int kPanel = 512, kPanelStrips = kPanel / kStrip;
// Lists are padded to a multiple of this, and a counter in use has at least so many bits.
constexpr int kListStep = 8, kLeastBits = 4;
// A list names lines by their distance in these units, which an x86 address can scale by.
constexpr int kListUnit = 8, kLineUnits = sizeof(Line) / kListUnit, kListSpare = 32;

// A number for each variant of a panel, as a line for each bit, lowest first.
struct Counter {
  const Line* lines;
  int bits;
};

// What one variant, the walker, has in common with each variant of a panel.
struct Walked {
  double threshold;
  int group_size[kMaxGroups];
  int totals[kMaxGroups][kMaxPlanes + 1];  // the walker's planes, then missing
  const int32_t* panel_totals;             // as in OperandView
  uint32_t strips;                         // a bit for each that is wanted
  bool any_missing;
  // The walker's level that was left out. If it is not 0, its products are those of level 0.
  int left_out;
  Counter products[kMaxGroups][kMaxPlanes][kMaxPlanes];  // [level of walker][level in panel]
  Counter walker_missing[kMaxGroups][kMaxPlanes + 1];    // [level in panel, then missing]
  Counter panel_missing[kMaxGroups][kMaxPlanes];         // [level of walker]
};

// For a walker whose counters leave missing calls out: the bits from which to count them.
struct Rough {
  const uint32_t *walker, *panel;  // [plane][variant][word]
  size_t plane_words[2], variant_words;
  int first_word[kMaxGroups + 1];
  bool is_close;  // whether it has the counters walker_missing[g][1] and panel_missing[g][1]
  int recounted;  // gains the pairs whose missing calls had to be counted
};

// The haplotypes that a walk has yet to visit: at most `bits`, with so many ALTs of each variant.
struct Unwalked {
  int bits, walker;
  const int32_t* panel;
};

// A pair that passed the screen.
struct Passed {
  int32_t place;  // in the panel
  int32_t counts[kMaxCells];
};

// A strip of variants in order of rank, for sums of r2.
struct alignas(128) Summed {
  double called[kStrip], alleles[kStrip];
  double inverse[kStrip];  // one over `called` times its spread, as in native/correlate.h
  int64_t sum[kStrip];     // in units of 2^-42
  int32_t place[kStrip], span[4][kStrip];
};

struct Summing {
  Summed *walker, *panel;  // the walker's strip, and the first of the panel
  int lane;                // the walker's lane in its strip
  bool is_a, is_b;         // the sides that the walker may be on
};

// ---- An instruction set's code. `screen` is an offset in for_each_screen.

struct Routines {
  // Rough cycles for a line of dense products, and for a line of a list. They choose between the
  // two ways of counting, and never change a result.
  float product_cycles, list_cycles;
  // Returns false if it stopped because another patch might not fit in `out`.
  bool (*scan_dense)(int screen, DenseScan&, Candidates& out);
  // lines.h describes these three.
  void (*transpose_words)(const Line* from, size_t from_step, Line* to, size_t to_step);
  void (*transpose_bits)(const Line* from, size_t from_step, Line* to, size_t to_step);
  void (*add_lines)(const Line* lines, const uint16_t* list, int length, Line* counter, int bits);
  // Returns how many passed.
  int (*screen_walked)(int screen, const Walked&, Passed* out);
  // The same for chi8 with the paper's pseudocounts, as in rough.h.
  int (*screen_roughly)(const Walked&, Rough&, Passed* out);
  uint32_t (*still_open)(const Walked&, const Unwalked&);  // as in early.h
  int (*count_bits)(const uint32_t* words, int count);
  void (*sum_walked)(const Walked&, const Summing&);
  // If not null: writes start + kLineUnits * i for each set bit i of each word, and returns the
  // end. It may write kListSpare entries beyond.
  uint16_t* (*list_words)(const uint64_t* words, const uint16_t* starts, int count, uint16_t* to);
};

extern const Routines kAvx512, kAvx2, kNeon, kPortable;

}  // namespace dscan
