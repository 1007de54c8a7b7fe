// The blocking loop that every instruction set shares: count a patch, screen it, keep candidates.
//
// Only the planes of levels above 0 are counted against each other. The cells of level 0 follow
// from the margins, once each margin has lost the samples that are missing at the other variant.
#pragma once

#include "dscan/kernels/cpu/counting.h"

namespace dscan {

template <class Isa, class Screen>
class ScanLoop {
 public:
  explicit ScanLoop(ScanRequest& request)
      : request_(request),
        a_(request.a),
        b_(request.b),
        screen_(request.threshold, double(a_.group_size[0]) + a_.group_size[1]),
        counts_(reinterpret_cast<StripCounts*>(request.scratch)) {}

  size_t run() {
    const int64_t rows = a_.padded_variants / kPatch, columns = b_.padded_variants / kPatch;
    for (int64_t& patch = request_.cursor; patch < rows * columns; ++patch) {
      if (found_ + kPatchPairs > request_.capacity) return found_;
      const int strip_a = patch / columns * kPatchStrips, strip_b = patch % columns * kPatchStrips;
      if (strip_a != reach_of_) find_reach(strip_a);
      scan_patch(strip_a, strip_b);
    }
    request_.cursor = -1;
    return found_;
  }

 private:
  using C = Counting<Isa>;
  using Int = typename Isa::Int;
  using Float = typename Isa::Float;
  static constexpr int G = Screen::kGroups, L = Screen::kLevels, P = L - 1;
  static constexpr int kStripPairs = kPatchStrips * kPatchStrips;

  // The counts of one strip of A against one of B.
  struct StripCounts {
    int32_t products[G][kStrip][P][P][kStrip];
    int32_t a_missing[G][P + 1][kStrip][kStrip];  // [level of b, then missing][a][b]
    int32_t b_missing[G][P][kStrip][kStrip];      // [level of a][b][a]
  };
  static_assert(sizeof(StripCounts) * kStripPairs <= kScratchWords * sizeof(int32_t));

  // For each strip of a patch's rows, a span that covers the spans of all its variants.
  void find_reach(int first_strip) {
    reach_of_ = first_strip;
    for (int i = 0; i < kPatchStrips; ++i) {
      Span reach{INT32_MAX, 0, INT32_MAX, 0};
      const int first = (first_strip + i) * kStrip;
      for (int v = first; v < first + kStrip && v < a_.variants; ++v) {
        const Span& span = request_.spans[v];
        if (span.start >= span.stop) continue;
        if (span.start < reach.start) reach.start = span.start;
        if (span.stop > reach.stop) reach.stop = span.stop;
        if (span.skip_start > reach.skip_start) reach.skip_start = span.skip_start;
        if (span.skip_stop < reach.skip_stop) reach.skip_stop = span.skip_stop;
      }
      reach_[i] = reach;
    }
  }

  void scan_patch(int strip_a, int strip_b) {
    struct {
      int a, b;
    } wanted[kStripPairs];
    int count = 0;
    for (int j = 0; j < kPatchStrips; ++j) {
      const int first = (strip_b + j) * kStrip, stop = first + kStrip;
      for (int i = 0; i < kPatchStrips; ++i) {
        const Span& reach = reach_[i];
        if (stop <= reach.start || first >= reach.stop) continue;
        if (first >= reach.skip_start && stop <= reach.skip_stop) continue;
        wanted[count++] = {strip_a + i, strip_b + j};
      }
    }
    for (int slab = 0; slab < a_.slab_count && count; ++slab) {
      for (int i = 0; i < count; ++i) count_slab(slab, wanted[i].a, wanted[i].b, counts_[i]);
    }
    for (int i = 0; i < count; ++i) {
      if (a_.missing || b_.missing) {
        screen_strips<true>(wanted[i].a, wanted[i].b, counts_[i]);
      } else {
        screen_strips<false>(wanted[i].a, wanted[i].b, counts_[i]);
      }
    }
  }

  void count_slab(int index, size_t strip_a, size_t strip_b, StripCounts& out) const {
    const Slab& slab = a_.slabs[index];
    const int g = slab.group;
    const bool fresh = index == 0 || a_.slabs[index - 1].group != g;
    const size_t strip_words = size_t(a_.words) * kStrip, skip = size_t(slab.begin) * P * kStrip;
    const uint32_t* a = a_.values + strip_a * strip_words * P;
    const uint32_t* b = b_.values + strip_b * strip_words * P;
    C::template products<P>(a + skip, b + skip, slab.end - slab.begin, fresh,
                            reinterpret_cast<int32_t*>(out.products[g]));
    if (a_.missing) {
      const size_t* first = a_.first_gap + index * a_.padded_variants + strip_a * kStrip;
      int32_t* cells = reinterpret_cast<int32_t*>(out.a_missing[g]);
      if (b_.missing) {
        C::template gaps<P, true>(a_.gaps, first, b, b_.missing + strip_b * strip_words, fresh,
                                  cells);
      } else {
        C::template gaps<P, false>(a_.gaps, first, b, nullptr, fresh, cells);
      }
    }
    if (b_.missing) {
      const size_t* first = b_.first_gap + index * b_.padded_variants + strip_b * kStrip;
      C::template gaps<P, false>(b_.gaps, first, a, nullptr, fresh,
                                 reinterpret_cast<int32_t*>(out.b_missing[g]));
    }
  }

  // What screen_strips needs to make the tables of one strip against another.
  struct Margins {
    const int32_t *totals_a, *totals_b;
    alignas(64) int32_t b_missing[G][P][kStrip][kStrip];  // [level of a][a][b]
  };

  template <bool kMissing>
  DSCAN_INLINE void make_tables(const StripCounts& counts, const Margins& margins, int row,
                                int lane, Int (&table)[G][L][L], Int (&n)[G]) const {
    const bool gaps_a = kMissing && a_.missing, gaps_b = kMissing && b_.missing;
    DSCAN_UNROLL
    for (int g = 0; g < G; ++g) {
      const int32_t* total_a = margins.totals_a + g * L * kStrip + row;
      const int32_t* total_b = margins.totals_b + g * L * kStrip + lane;
      auto& t = table[g];
      n[g] = Int{} + a_.group_size[g];
      if (kMissing) n[g] -= total_a[P * kStrip] + C::get(total_b + P * kStrip);
      if (gaps_a && gaps_b) n[g] += C::get(&counts.a_missing[g][P][row][lane]);
      t[0][0] = n[g];
      DSCAN_UNROLL
      for (int q = 0; q < P; ++q) {
        t[0][q + 1] = C::get(total_b + q * kStrip);
        if (gaps_a) t[0][q + 1] -= C::get(&counts.a_missing[g][q][row][lane]);
        t[0][0] -= t[0][q + 1];
      }
      DSCAN_UNROLL
      for (int p = 0; p < P; ++p) {
        t[p + 1][0] = Int{} + total_a[p * kStrip];
        if (gaps_b) t[p + 1][0] -= C::get(&margins.b_missing[g][p][row][lane]);
        DSCAN_UNROLL
        for (int q = 0; q < P; ++q) {
          t[p + 1][q + 1] = C::get(&counts.products[g][row][p][q][lane]);
          t[p + 1][0] -= t[p + 1][q + 1];
          t[0][q + 1] -= t[p + 1][q + 1];
        }
        t[0][0] -= t[p + 1][0];
      }
    }
  }

  template <bool kMissing>
  void screen_strips(size_t strip_a, size_t strip_b, const StripCounts& counts) {
    Margins margins;
    margins.totals_a = a_.totals + strip_a * G * L * kStrip;
    margins.totals_b = b_.totals + strip_b * G * L * kStrip;
    for (int i = 0; kMissing && b_.missing && i < G * P; ++i) {
      C::transpose(reinterpret_cast<const int32_t*>(counts.b_missing[i / P][i % P]),
                   reinterpret_cast<int32_t*>(margins.b_missing[i / P][i % P]));
    }
    const int first_a = strip_a * kStrip, first_b = strip_b * kStrip;
    for (int row = 0; row < kStrip && first_a + row < a_.variants; ++row) {
      for (int lane = 0; lane < kStrip; lane += Isa::kLanes) {
        Int table[G][L][L], n[G];
        make_tables<kMissing>(counts, margins, row, lane, table, n);
        Float cells[G][L][L], sizes[G];
        DSCAN_UNROLL
        for (int g = 0; g < G; ++g) {
          sizes[g] = __builtin_convertvector(n[g], Float);
          DSCAN_UNROLL
          for (int c = 0; c < L * L; ++c) {
            cells[g][c / L][c % L] = __builtin_convertvector(table[g][c / L][c % L], Float);
          }
        }
        const unsigned passed = Isa::not_negative(screen_(cells, sizes));
        if (__builtin_expect(passed != 0, 0)) {
          keep<kMissing>(counts, margins, first_a, first_b, row, lane, passed);
        }
      }
    }
  }

  // Makes the tables again, so that the loop above never has to put them in memory.
  template <bool kMissing>
  __attribute__((noinline)) void keep(const StripCounts& counts, const Margins& margins,
                                      int first_a, int first_b, int row, int lane,
                                      unsigned passed) {
    Int table[G][L][L], n[G];
    make_tables<kMissing>(counts, margins, row, lane, table, n);
    const Span& span = request_.spans[first_a + row];
    for (; passed; passed &= passed - 1) {
      const int i = __builtin_ctz(passed), b = first_b + lane + i;
      if (b < span.start || b >= span.stop || b >= b_.variants) continue;
      if (b >= span.skip_start && b < span.skip_stop) continue;
      request_.out_a[found_] = first_a + row;
      request_.out_b[found_] = b;
      int32_t* out = request_.out_counts + found_++ * G * L * L;
      for (int c = 0; c < G * L * L; ++c) out[c] = table[c / (L * L)][c / L % L][c % L][i];
    }
  }

  ScanRequest& request_;
  const OperandView a_, b_;
  const Screen screen_;
  StripCounts* const counts_;
  size_t found_ = 0;
  int reach_of_ = -1;
  Span reach_[kPatchStrips] = {};
};

template <class Isa>
size_t scan_with(int screen, ScanRequest& request) {
  size_t found = 0;
  int place = 0;
  for_each_screen([&](const char*, auto tag) {
    if (place++ == screen) found = ScanLoop<Isa, typename decltype(tag)::Type>(request).run();
  });
  return found;
}

}  // namespace dscan
