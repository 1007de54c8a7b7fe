// Giving up on pairs of haplotypes part of the way through the samples.
//
// The samples that are left put a floor and a ceiling on the final count of both ALTs. r2
// is convex in that count, so a pair that fails at both ends is no hit. For unlinked variants that
// is so after at most 1 - sqrt(threshold) of the samples, and a little more.
#pragma once

#include <initializer_list>

#include "dscan/kernels/cpu/lines.h"
#include "dscan/kernels/linkage_screens.h"

namespace dscan {

// Returns the walker's strips from the first that may still have a hit. Later ones are not tested.
template <class Isa>
uint32_t still_open(const Walked& walked, const Unwalked& rest) {
  using Int = typename Isa::Int;
  using Float = typename Isa::Float;
  constexpr int kVectors = Lines<Isa>::kVectors;
  const HaplotypeR2Screen screen(walked.threshold, 0);
  typename Isa::Bits seen[kVectors][kPanelStrips];
  for (int v = 0; v < kVectors; ++v) Lines<Isa>::to_numbers(walked.products[0][0][0], v, seen[v]);
  const int n = walked.group_size[0], a = walked.totals[0][0];
  const auto larger = [](Int x, Int y) { return x > y ? x : y; };
  const auto smaller = [](Int x, Int y) { return x < y ? x : y; };
  uint32_t strips = walked.strips;
  for (; strips; strips &= strips - 1) {
    const int strip = __builtin_ctz(strips);
    for (int v = 0; v < kVectors; ++v) {
      const Int b = reinterpret_cast<const Int*>(walked.panel_totals + 2 * strip * kStrip)[v];
      const Int rest_b = reinterpret_cast<const Int*>(rest.panel + strip * kStrip)[v];
      const Int both = walked.left_out ? b - rest_b - Int(seen[v][strip]) : Int(seen[v][strip]);
      const Int least = both + larger(rest_b + (rest.walker - rest.bits), Int{});
      for (const Int end :
           {larger(least, b + (a - n)), both + smaller(rest_b, Int{} + rest.walker)}) {
        const auto real = [](Int x) { return __builtin_convertvector(x, Float); };
        const Float table[1][2][2] = {
            {{real(n - a - b + end), real(b - end)}, {real(a - end), real(end)}}};
        const Float sizes[1] = {};
        // A lane without a variant, or with one that does not vary, has no r2.
        const Float excess = (b > 0) & (b < n) ? screen(table, sizes) : Float{} - 1.0f;
        if (Isa::not_negative(excess)) return strips;
      }
    }
  }
  return strips;
}

}  // namespace dscan
