// Which pairs of a tile sparse counting must visit, from which side, and at what cost.
#pragma once

#include <vector>

#include "dscan/kernels/cpu/operand.h"

namespace dscan {

constexpr int kMostWalkers = 256;

struct Tile {
  const Operand* sides[2];
  const Span* spans;  // one for each variant of the first
  int screen;
  double threshold;

  // On the diagonal, each pair of panels is counted once, and serves both orders.
  bool is_diagonal() const { return sides[0] == sides[1]; }
  // The variants whose lists are walked together while a panel is in the cache. Their counters
  // must fit beside it, and a haplotype has few.
  int walkers() const { return sides[0]->view().planes == 1 ? kMostWalkers : 64; }
};

// Walkers of one side against a panel of the other.
struct Step {
  int side, first_rank, panel;
  uint32_t
      strips[kMostWalkers / kStrip];  // for each strip of walkers, those of the panel that it needs
};

struct Plan {
  std::vector<Step> steps;  // by side, then by walkers
  double cycles;
};

Plan plan_sparse(const Tile& tile, const Routines& routines);
// What is spent before the first step, which may be reason enough to make no plan.
double loading_cycles(const Tile& tile);
double dense_cycles(const Tile& tile, const Routines& routines);

}  // namespace dscan
