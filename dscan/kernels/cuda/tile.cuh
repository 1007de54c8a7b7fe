// What every engine shares: the plan of a launch, a pair's table, and the record of a candidate.
//
// program.py defines DSCAN_SCREEN, and DSCAN_MISSING to count a plane of missing calls too.
#pragma once

#include "dscan/kernels/cuda/layout.cuh"
#include "dscan/kernels/screens.h"

namespace dscan {

using Screen = screens::DSCAN_SCREEN;
constexpr bool kMissing = DSCAN_MISSING;
constexpr int G = Screen::kGroups, L = Screen::kLevels, P = L - 1, kPlanes = P + kMissing;
// With weights, only one group is counted, and the second is the sum of its weights.
static_assert(Screen::kBounded == (G == 1), "operand.py orders the blocks of one group");

// launch.py writes these three.
struct Side {
  const uint4* bits;  // As layout.cuh says. Without missing calls, there is no such plane.
  const int* totals;  // [padded row][group][plane]; always with the plane of missing calls
  union {
    const int* places;        // Each row's offset as given. Only with a bound, as below.
    const TraitFacts* facts;  // Only with weights. Each step's weight follows it.
  };
  const int* rows;  // The row of the variant at each offset as given.
  const Run* runs;  // One for every DSCAN_RUN rows.
  long long padded, planes;
  long long first, stop;  // The variants to scan. `first` is a multiple of every patch size.
};

struct Tile {
  Side a, b;
  long long has_mask;  // Without one, every pair is wanted.
  long long mask;      // The span of variant a lies 16 x (mask + a) bytes into the plan.

  // The row, and the offset as given, of the variant that a patch has at `index`.
  DSCAN_INLINE int row(const Side& side, int index) const {
    return Screen::kBounded && has_mask ? side.rows[index] : index;
  }
  DSCAN_INLINE int place(const Side& side, int index) const {
    return Screen::kBounded && !has_mask ? side.places[index] : index;
  }
};

// It is followed by a Tile for each blockIdx.y, and then by the masks.
struct Plan {
  unsigned candidates, unused[3];
  uint4 zeros[kPlanePieces];

  DSCAN_INLINE const Tile& own_tile() const {
    return reinterpret_cast<const Tile*>(this + 1)[blockIdx.y];
  }

  // Whether variant `a` is paired with any of b's from `first` to before `stop`.
  DSCAN_INLINE bool wants(const Tile& tile, int a, int first, int stop) const {
    stop = min(stop, static_cast<int>(tile.b.stop));
    if (a >= tile.a.stop) return false;
    if (!tile.has_mask) return first < stop;
    const int4 span = reinterpret_cast<const int4*>(this)[tile.mask + a];
    first = max(first, span.x);
    stop = min(stop, span.w);
    return first < stop && (first < span.y || stop > span.z);
  }

  // Candidates beyond `capacity` are counted but not written, so that the host can try again.
  template <class Count>
  DSCAN_INLINE void add(int* records, unsigned capacity, int a, int b,
                        const Count (&table)[G][L][L]) {
    const unsigned slot = atomicAdd(&candidates, 1u);
    if (slot >= capacity) return;
    int* out = records + slot * (3 + G * L * L);
    out[0] = blockIdx.y, out[1] = a, out[2] = b;
    DSCAN_UNROLL
    for (int c = 0; c < G * L * L; ++c) out[3 + c] = table[c / (L * L)][c / L % L][c % L];
  }
};

// One group's table, from the margins and product(plane of a, plane of b). Returns its total.
template <class Count, class Product>
DSCAN_INLINE Count make_table(Product product, const Count (&totals_a)[L],
                              const Count (&totals_b)[L], Count size, Count (&table)[L][L]) {
  constexpr int kGone = kPlanes - 1;
  const Count n = kMissing ? size - totals_a[P] - totals_b[P] + product(kGone, kGone) : size;
  table[0][0] = n;
  DSCAN_UNROLL
  for (int q = 0; q < P; ++q) {
    table[0][q + 1] = totals_b[q] - (kMissing ? product(kGone, q) : 0);
    table[0][0] -= table[0][q + 1];
  }
  DSCAN_UNROLL
  for (int p = 0; p < P; ++p) {
    table[p + 1][0] = totals_a[p] - (kMissing ? product(p, kGone) : 0);
    DSCAN_UNROLL
    for (int q = 0; q < P; ++q) {
      table[p + 1][q + 1] = product(p, q);
      table[p + 1][0] -= table[p + 1][q + 1];
      table[0][q + 1] -= table[p + 1][q + 1];
    }
    table[0][0] -= table[p + 1][0];
  }
  return n;
}

}  // namespace dscan
