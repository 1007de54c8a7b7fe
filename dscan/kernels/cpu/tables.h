// From what was counted to whole tables and the screen, with one pair to a vector lane.
//
// Only the planes of levels above 0 are counted against each other. The cells of level 0 follow
// from the margins, once each margin has lost the samples that are missing at the other variant.
//
// `Counted` gives, for a group g and planes p of variant a and q of variant b, of which the last
// is that of missing calls: size(g), total_a(g, p), total_b(g, q), product(g, p, q), and the
// products with missing calls, a_missing(g, q) and b_missing(g, p).
#pragma once

#include "dscan/kernels/cpu/layout.h"
#include "dscan/kernels/screens.h"

namespace dscan {

template <class Isa, class Screen, bool kMissing>
struct Tables {
  using Int = typename Isa::Int;
  using Float = typename Isa::Float;
  static constexpr int G = Screen::kGroups, L = Screen::kLevels, P = L - 1;

  Int table[G][L][L], n[G];

  template <class Counted>
  DSCAN_INLINE explicit Tables(const Counted& counted) {
    DSCAN_UNROLL
    for (int g = 0; g < G; ++g) {
      auto& t = table[g];
      n[g] = Int{} + counted.size(g);
      if (kMissing) n[g] += counted.a_missing(g, P) - counted.total_b(g, P) - counted.total_a(g, P);
      t[0][0] = n[g];
      DSCAN_UNROLL
      for (int q = 0; q < P; ++q) {
        t[0][q + 1] = counted.total_b(g, q);
        if (kMissing) t[0][q + 1] -= counted.a_missing(g, q);
        t[0][0] -= t[0][q + 1];
      }
      DSCAN_UNROLL
      for (int p = 0; p < P; ++p) {
        t[p + 1][0] = Int{} + counted.total_a(g, p);
        if (kMissing) t[p + 1][0] -= counted.b_missing(g, p);
        DSCAN_UNROLL
        for (int q = 0; q < P; ++q) {
          t[p + 1][q + 1] = counted.product(g, p, q);
          t[p + 1][0] -= t[p + 1][q + 1];
          t[0][q + 1] -= t[p + 1][q + 1];
        }
        t[0][0] -= t[p + 1][0];
      }
    }
  }

  // A bit for each lane that passes.
  DSCAN_INLINE unsigned passing(const Screen& screen) const {
    Float cells[G][L][L], sizes[G];
    DSCAN_UNROLL
    for (int g = 0; g < G; ++g) {
      sizes[g] = __builtin_convertvector(n[g], Float);
      DSCAN_UNROLL
      for (int c = 0; c < L * L; ++c) {
        cells[g][c / L][c % L] = __builtin_convertvector(table[g][c / L][c % L], Float);
      }
    }
    return Isa::not_negative(screen(cells, sizes));
  }

  DSCAN_INLINE void write(int lane, int32_t* out) const {
    for (int c = 0; c < G * L * L; ++c) out[c] = table[c / (L * L)][c / L % L][c % L][lane];
  }
};

}  // namespace dscan
