#include "dscan/kernels/cpu/plan.h"

#include <algorithm>
#include <tuple>

#include "dscan/kernels/screens.h"

namespace dscan {
namespace {

// Rough costs, measured with AVX2. The first two shrink with the vectors, as products do.
constexpr double kCellInProducts = 0.2;    // screening one cell of a strip of pairs
constexpr double kCounterInProducts = 40;  // turning a counter into numbers
constexpr double kLoadingCycles = 120;     // sorting, transposing and listing a line
constexpr double kDisorderCycles = 50;     // a candidate that is out of the blocks' order

// The strips of one panel against those of another: [side][strip of that side] has a bit for
// each strip of the other with which it may have a hit.
struct Reach {
  uint32_t strips[2][kPanelStrips] = {};

  Reach(const Tile& tile, const int (&panels)[2]) {
    const std::vector<Run>&a = tile.sides[0]->ranking().runs, &b = tile.sides[1]->ranking().runs;
    const int first_a = panels[0] * kPanelStrips, first_b = panels[1] * kPanelStrips;
    const int rows = std::min<int>(kPanelStrips, a.size() - first_a);
    const int columns = std::min<int>(kPanelStrips, b.size() - first_b);
    with_screen(tile.screen, [&](auto tag) {
      using Screen = typename decltype(tag)::Type;
      for (int i = 0; i < rows; ++i) {
        for (int j = 0; j < columns; ++j) {
          uint32_t may = 1;
          if constexpr (Screen::kBounded) {
            may = Screen(tile.threshold, 0).may_reach(a[first_a + i], b[first_b + j]);
          }
          strips[0][i] |= may << j;
          strips[1][j] |= may << i;
        }
      }
    });
  }
};

double screening_cycles(const OperandView& block, const Routines& routines) {
  const int levels = block.planes + 1;
  return block.groups * levels * levels * kCellInProducts * routines.product_cycles;
}

double walking_cycles(const Tile& tile, const Routines& routines, int side, int panel,
                      const Reach& reach) {
  const OperandView& block = tile.sides[side]->view();
  const int planes = block.planes;
  const bool any_missing = tile.sides[0]->view().missing || tile.sides[1]->view().missing;
  const int counters = block.groups * (any_missing ? (planes + 1) * (planes + 1) : planes * planes);
  double cycles = 0;
  for (int i = 0; i < kPanelStrips; ++i) {
    if (!reach.strips[side][i]) continue;
    const double lines = tile.sides[side]->ranking().carriers[panel * kPanelStrips + i] * planes;
    cycles +=
        lines * routines.list_cycles +
        kStrip * counters * kCounterInProducts * routines.product_cycles +
        kStrip * __builtin_popcount(reach.strips[side][i]) * screening_cycles(block, routines);
  }
  return cycles;
}

}  // namespace

Plan plan_sparse(const Tile& tile, const Routines& routines) {
  const int strips = tile.walkers() / kStrip;
  Plan plan{{}, loading_cycles(tile)};
  for (int i = 0; i < tile.sides[0]->ranking().panels(); ++i) {
    for (int j = tile.is_diagonal() ? i : 0; j < tile.sides[1]->ranking().panels(); ++j) {
      const int panels[] = {i, j};
      const Reach reach(tile, panels);
      const double cycles[] = {walking_cycles(tile, routines, 0, i, reach),
                               walking_cycles(tile, routines, 1, j, reach)};
      const int side = cycles[1] < cycles[0];
      plan.cycles += cycles[side];
      for (int strip = 0; strip < kPanelStrips; strip += strips) {
        Step step{side, panels[side] * kPanel + strip * kStrip, panels[1 - side], {}};
        std::copy_n(&reach.strips[side][strip], strips, step.strips);
        if (*std::max_element(step.strips, step.strips + strips)) plan.steps.push_back(step);
      }
    }
  }
  std::stable_sort(plan.steps.begin(), plan.steps.end(), [](const Step& x, const Step& y) {
    return std::tie(x.side, x.first_rank) < std::tie(y.side, y.first_rank);
  });
  return plan;
}

double loading_cycles(const Tile& tile) {
  double cycles = 0;
  for (int side = 0; side < 2 - tile.is_diagonal(); ++side) {
    const OperandView& block = tile.sides[side]->view();
    cycles += double(tile.sides[side]->ranking().panels()) * kPanel * (block.words / kStrip + 1) *
              (block.planes + (block.missing != nullptr)) * kLoadingCycles;
  }
  return cycles;
}

double dense_cycles(const Tile& tile, const Routines& routines) {
  const OperandView &a = tile.sides[0]->view(), &b = tile.sides[1]->view();
  double pairs = 0, lines = 0;
  for (int v = 0; v < a.variants; ++v) {
    const Span& span = tile.spans[v];
    const int skipped = std::min(span.stop, span.skip_stop) - std::max(span.start, span.skip_start);
    const int partners = span.stop - span.start - std::max(skipped, 0);
    if (partners > 0) pairs += partners, lines += double(partners) / kStrip + 1;
  }
  const auto gaps = [](const OperandView& block) {
    const size_t count =
        block.missing ? block.first_gap[block.slab_count * block.padded_variants] : 0;
    return double(count) / std::max(block.variants, 1);
  };
  const double products =
      double(a.words) * a.planes * a.planes + gaps(a) * (a.planes + 1) + gaps(b) * a.planes;
  // Where every pair is a candidate, it pays that they come in order: they are written faster.
  const double saved = tile.threshold > 0 ? 0 : pairs * kDisorderCycles;
  return lines * (products * routines.product_cycles + screening_cycles(a, routines)) - saved;
}

}  // namespace dscan
