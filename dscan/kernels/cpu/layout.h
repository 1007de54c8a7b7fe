// What the scan loops read and write. Plain data only: files built for different instruction
// sets include this, and must not share any inline code that the linker could mix up.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dscan {

// A strip is 16 variants, interleaved so that one cache line holds the same word of each.
constexpr int kStrip = 16;
// A patch is the 64 x 64 pairs whose counts are held at once.
constexpr int kPatchStrips = 4;
constexpr int kPatch = kPatchStrips * kStrip;
constexpr int kPatchPairs = kPatch * kPatch;
constexpr int kMaxGroups = 2;

// A run of words, all of one sample group, short enough for a strip of it to stay in L1.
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
  const Slab* slabs;
  const uint32_t* values;   // [strip][word][plane][kStrip]
  const int32_t* totals;    // [strip][group][planes, then missing][kStrip]
  const uint32_t* missing;  // [strip][word][kStrip]; null when no call is missing
  const Gap* gaps;          // sorted by slab, then variant
  const size_t* first_gap;  // [slab][padded variant], and one more for the end
  size_t padded_variants;
};

// A variant of side A is paired with those of side B in [start, stop) but not [skip_start,
// skip_stop).
struct Span {
  int32_t start, skip_start, skip_stop, stop;
};

struct ScanRequest {
  OperandView a, b;
  const Span* spans;  // one for each variant of a
  double threshold;
  int64_t cursor;   // the patch to start at; set to the one to go on from, or -1 at the end
  size_t capacity;  // of the three arrays below, in candidates; at least kPatchPairs
  int32_t *out_a, *out_b;
  int32_t* out_counts;  // [candidate][group][level of a][level of b]
  int32_t* scratch;     // kScratchWords, aligned to a cache line
};

// Room for all nine cells of every group and pair of a patch.
constexpr size_t kScratchWords = size_t{kPatchPairs} * kMaxGroups * 9;

// Each returns the number of candidates written. `screen` is a place in for_each_screen.
using ScanFunction = size_t (*)(int screen, ScanRequest&);
size_t scan_avx512(int screen, ScanRequest&);
size_t scan_avx2(int screen, ScanRequest&);
size_t scan_neon(int screen, ScanRequest&);
size_t scan_portable(int screen, ScanRequest&);

}  // namespace dscan
