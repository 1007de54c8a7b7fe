#include "dscan/kernels/cpu/sparse_loop.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "dscan/kernels/screens.h"

namespace dscan {
namespace {

// Rough steps pay while they count at most so many pairs again for each walker and panel. They may
// begin with a few more.
constexpr int kRecounts = 8, kFirstRecounts = 400;
// Asking whether a walk can stop early pays only from this length of list and this threshold.
constexpr int kLongList = 96;
constexpr double kLeastToStop = 0.01;

// The bits of a counter that can count up to `samples`. A list of level 0 may be longer
// than that, so add_lines may touch lines above these, but it leaves them as they are.
int bits_for(int samples) {
  return samples ? std::max(kLeastBits, 32 - __builtin_clz(samples)) : 0;
}

// Where transpose_bits puts the bit that a variant has in its panel's lines.
int transposed_line(int rank) { return rank % kStrip * 32 + rank % kPanel / kStrip; }

// The spare lines are for add_lines to touch.
void clear(Buffer<Line>& counters, size_t lines) {
  counters.reserve(lines + 2);
  std::memset(counters.get(), 0, (lines + 2) * sizeof(Line));
}

void prefetch(const Line* lines, const List& list) {
  for (int i = 0; i < list.length; ++i) {
    __builtin_prefetch(reinterpret_cast<const char*>(lines) + list.entries[i] * kListUnit);
  }
}

void prefetch(const Line* lines, int count) {
  for (int i = 0; i < count; ++i) __builtin_prefetch(lines + i);
}

}  // namespace

void SparseLoop::start(const Tile& tile, std::vector<Step> steps) {
  tile_ = tile;
  steps_ = std::move(steps);
  next_ = screened_ = 0;
  if (steps_.empty()) return;
  groups_ = operand(0).view().groups;
  planes_ = operand(0).view().planes;
  // One tile often shares a block with the one before.
  if (panels_[1].holds(operand(0)) || (!tile.is_diagonal() && panels_[0].holds(operand(1)))) {
    std::swap(panels_[0], panels_[1]);
  }
  for (int side = 0; side < 2 - tile.is_diagonal(); ++side) {
    panels_[side].load(operand(side), routines_);
  }
  missing_.resize(std::max(operand(0).ranking().panels(), operand(1).ranking().panels()));
}

bool SparseLoop::run(double threshold, Candidates& out) {
  tile_.threshold = threshold;
  for (; next_ < steps_.size(); ++next_, screened_ = 0) {
    const Step& step = steps_[next_];
    // On the diagonal, a pair may come in both orders.
    const auto is_full = [&] { return out.found + 2 * kPanel > out.capacity; };
    if (is_full()) return false;
    if (screened_ == 0) count(next_);
    for (; screened_ < walkers_.size(); ++screened_) {
      if (is_full()) return false;
      if (is_rough_ && spare_recounts_ < 0) count_exactly(step);
      if (walkers_[screened_].counts.strips) screen(step, screened_, out);
    }
  }
  return true;
}

void SparseLoop::sum_r2(int64_t* const (&sums)[2]) {
  const int sides = steps_.empty() ? 0 : 2 - tile_.is_diagonal();
  for (int side = 0; side < sides; ++side) {
    const Ranking& ranking = operand(side).ranking();
    summed_[side].reserve(ranking.panels() * kPanelStrips);
    std::fill_n(summed_[side].get(), ranking.panels() * kPanelStrips, Summed{});
    for (size_t rank = 0; rank < ranking.places.size(); ++rank) {
      Summed& strip = summed_[side][rank / kStrip];
      const int lane = rank % kStrip, place = strip.place[lane] = ranking.places[rank];
      const int64_t het = ranking.count(rank, 0, 1), both = ranking.count(rank, 0, 2);
      const int64_t called = ranking.count(rank, 0, 0) + het + both, alleles = het + 2 * both;
      const int64_t spread = called * (het + 4 * both) - alleles * alleles;
      strip.called[lane] = called, strip.alleles[lane] = alleles;
      strip.inverse[lane] = spread ? 1 / (double(called) * spread) : 0;
      const Span span = side ? Span{} : tile_.spans[place];
      strip.span[0][lane] = span.start, strip.span[1][lane] = span.skip_start;
      strip.span[2][lane] = span.skip_stop, strip.span[3][lane] = span.stop;
    }
  }
  for (size_t number = 0; number < steps_.size(); ++number) {
    const Step& step = steps_[number];
    count(number);
    for (size_t walker = 0; walker < walkers_.size(); ++walker) {
      if (!step.strips[walker / kStrip]) continue;
      const int rank = step.first_rank + walker;
      const bool serves_both = tile_.is_diagonal() && rank / kPanel != step.panel;
      routines_.sum_walked(
          counts_of(step, walker),
          {&summed_[step.side % sides][rank / kStrip],
           &summed_[(1 - step.side) % sides][step.panel * kPanelStrips], rank % kStrip,
           step.side == 0 || serves_both, step.side == 1 || serves_both});
    }
  }
  for (int side = 0; side < sides; ++side) {
    const std::vector<int>& places = operand(side).ranking().places;
    for (size_t rank = 0; rank < places.size(); ++rank)
      sums[side][places[rank]] += summed_[side][rank / kStrip].sum[rank % kStrip];
  }
}

void SparseLoop::choose_roughness() {
  bool is_chi8 = false;
  with_screen(tile_.screen, [&](auto tag) {
    is_chi8 = std::is_same_v<typename decltype(tag)::Type, screens::chi8_paper>;
  });
  const OperandView& block = operand(0).view();
  is_rough_ = is_chi8 && block.group_size[0] + block.group_size[1] < 1 << 17;
  is_close_ = false, spare_recounts_ = kFirstRecounts;
  // With a lower threshold or more missing calls, the bound settles too few pairs.
  for (const Operand* side : tile_.sides) {
    const double missing = double(side->ranking().missing_calls) / side->view().variants;
    is_rough_ = is_rough_ && missing > 0 && missing < 8 * (tile_.threshold - 25);
    is_close_ = is_close_ || missing > tile_.threshold - 30;
  }
  if ((is_close_ = is_close_ && is_rough_)) load_missing();
}

void SparseLoop::load_missing() {
  for (int side = 0; side < 2 - tile_.is_diagonal(); ++side)
    panels_[side].load_missing(operand(side));
}

void SparseLoop::count(size_t number) {
  const Step &step = steps_[number], *last = number ? &step - 1 : nullptr;
  const bool same_side = last && last->side == step.side;
  if (!same_side || last->first_rank / kPanel != step.first_rank / kPanel) {
    for (MissingCounts& counts : missing_) counts.is_ready = false;
    choose_roughness();
    if (!is_rough_) return count_exactly(step);
  }
  if (!same_side || last->first_rank != step.first_rank) seat_walkers(step);
  walk(step);
}

void SparseLoop::count_exactly(const Step& step) {
  is_rough_ = is_close_ = false;
  load_missing();
  seat_walkers(step);
  walk(step);
}

// Gives each walker its counters, and room for its lists.
void SparseLoop::seat_walkers(const Step& step) {
  const OperandView &block = operand(step.side).view(), &other = operand(1 - step.side).view();
  const Ranking& ranking = operand(step.side).ranking();
  const Panels& own = panels(step.side);
  walkers_.resize(std::min(tile_.walkers(), block.variants - step.first_rank));
  entries_.reserve(walkers_.size() * own.list_room());
  counters_.reserve(walkers_.size() * kMaxCells * 32);
  room_ = entries_.get();
  counter_lines_ = 0;
  const auto counter_for = [&](int samples) {
    const Counter counter{&counters_[counter_lines_], bits_for(samples)};
    counter_lines_ += counter.bits;
    return counter;
  };

  int rank = step.first_rank;
  for (Walker& walker : walkers_) {
    Walked& counts = walker.counts = {};
    counts.any_missing = block.missing || other.missing;
    counts.left_out = ranking.left_out(rank);
    const auto level = [&](int p) { return p + 1 == counts.left_out ? 0 : p + 1; };
    for (int g = 0; g < groups_; ++g) {
      counts.group_size[g] = block.group_size[g];
      for (int p = 0; p <= planes_; ++p) counts.totals[g][p] = ranking.count(rank, g, p + 1);
      for (int i = 0; i < planes_ * planes_; ++i) {
        const int p = i / planes_;
        counts.products[g][p][i % planes_] = counter_for(ranking.count(rank, g, level(p)));
      }
      for (int q = 0; !is_rough_ && q < planes_ + (other.missing != nullptr); ++q) {
        counts.walker_missing[g][q] = counter_for(counts.totals[g][planes_]);
      }
      if (is_close_) {
        counts.walker_missing[g][1] = counter_for(counts.totals[g][planes_]);
        counts.panel_missing[g][1] = counter_for(operand(1 - step.side).ranking().most_missing);
      }
    }
    walker.lists.clear();
    ++rank;
  }
}

const List* SparseLoop::lists_of(const Step& step, size_t walker, size_t slab) {
  const Panels& own = panels(step.side);
  auto& [counts, lists] = walkers_[walker];
  if (lists.size() == slab * planes_) {
    for (int p = 0; p < planes_; ++p) {
      const bool any = counts.products[own.slabs()[slab].group][p][0].bits;
      const int level = p + 1 == counts.left_out ? 0 : p + 1;
      lists.push_back(any ? own.list(step.first_rank + walker, level, slab, room_) : List{});
    }
  }
  return &lists[slab * planes_];
}

void SparseLoop::walk(const Step& step) {
  const Panels &own = panels(step.side), &other = panels(1 - step.side);
  const Ranking& ranking = operand(1 - step.side).ranking();
  for (size_t w = 0; w < walkers_.size(); ++w) {
    Walked& counts = walkers_[w].counts;
    counts.threshold = tile_.threshold, counts.strips = step.strips[w / kStrip];
    counts.panel_totals = reinterpret_cast<const int32_t*>(
        &ranking.totals[step.panel * kPanelStrips * groups_ * (planes_ + 1)]);
  }
  const bool may_stop =
      planes_ == 1 && !walkers_[0].counts.any_missing && tile_.threshold > kLeastToStop;
  for (size_t slab = 0; slab < own.slabs().size(); ++slab) {
    const int g = own.slabs()[slab].group;
    const bool is_first = slab == 0 || own.slabs()[slab - 1].group != g;
    const auto add = [&](const Line* lines, const List& list, const Counter& counter) {
      Line* sum = const_cast<Line*>(counter.lines);
      if (is_first && counter.bits) std::memset(sum, 0, counter.bits * sizeof(Line));
      if (list.length) routines_.add_lines(lines, list.entries, list.length, sum, counter.bits);
    };
    for (int q = 0; q < planes_; ++q) {
      const Line* lines = other.lines(step.panel, q, slab);
      const size_t next_slab = std::min(slab + (q + 1) / planes_, own.slabs().size() - 1);
      const Line* next = other.lines(step.panel, (q + 1) % planes_, next_slab);
      const int share =
          (own.slabs()[next_slab].end - own.slabs()[next_slab].begin) * 32 / tile_.walkers();
      for (size_t w = 0; w < walkers_.size(); ++w) {
        Walked& counts = walkers_[w].counts;
        if (!counts.strips) continue;
        if (q == 0 && w + 1 < walkers_.size() && walkers_[w + 1].lists.size() <= slab * planes_) {
          const auto [group, begin, end] = own.slabs()[slab];
          const Line* bits = reinterpret_cast<const Line*>(own.words(step.first_rank + w + 1));
          prefetch(bits + begin / kStrip, (end - begin) / kStrip + 1);
        }
        const List* lists = lists_of(step, w, slab);
        const Counter* gone = counts.walker_missing[g];
        const List missing = gone[q].bits ? own.missing(step.first_rank + w, slab) : List{};
        // Few of these lines are used twice, so they are fetched behind a long walk.
        const Line* both =
            q == 0 && gone[planes_].bits ? other.lines(step.panel, planes_, slab) : nullptr;
        if (both) prefetch(both, missing);
        // Walkers that are common enough to need most of the next lines each fetch a share.
        if (lists->length > share) prefetch(next + w * share, share);
        for (int p = 0; p < planes_; ++p) {
          add(lines, lists[p], counts.products[g][p][q]);
        }
        add(lines, missing, gone[q]);
        if (both) add(both, missing, gone[planes_]);
        if (is_close_ && q == 1)
          add(other.lines(step.panel, planes_, slab), lists[1], counts.panel_missing[g][1]);
        if (may_stop && lists->length >= kLongList && slab + 1 < own.slabs().size()) {
          const int bits = 32 * (own.slabs().back().end - own.slabs()[slab].end);
          counts.strips =
              routines_.still_open(counts, {bits, own.alts_after(slab)[step.first_rank + w],
                                            other.alts_after(slab) + step.panel * kPanel});
        }
      }
    }
  }
}

// The panel's variants walk their missing calls over the walkers' panel, which gives counters
// that lie the wrong way, and have to be transposed.
const SparseLoop::MissingCounts& SparseLoop::count_missing(const Step& step) {
  MissingCounts& counts = missing_[step.panel];
  if (counts.is_ready) return counts;
  const Operand& other = operand(1 - step.side);
  const Panels &own = panels(step.side), &lists = panels(1 - step.side);
  const int first = step.panel * kPanel, variants = std::min(kPanel, other.view().variants - first);
  int most = 0;
  for (int i = 0; i < variants * groups_; ++i) {
    most = std::max(most, other.ranking().count(first + i / groups_, i % groups_, planes_ + 1));
  }
  counts.is_ready = true;
  counts.bits = bits_for(most);
  if (!most) return counts;

  const int each = groups_ * planes_ * counts.bits;
  clear(missing_counters_, kPanel * each);
  for (size_t slab = 0; slab < own.slabs().size(); ++slab) {
    for (int p = 0; p < planes_; ++p) {
      const Line* lines = own.lines(step.first_rank / kPanel, p, slab);
      Line* counter = &missing_counters_[(own.slabs()[slab].group * planes_ + p) * counts.bits];
      for (int v = 0; v < variants; ++v, counter += each) {
        if (v + 2 < variants) prefetch(lines, lists.missing(first + v + 2, slab));
        const List& list = lists.missing(first + v, slab);
        if (list.length)
          routines_.add_lines(lines, list.entries, list.length, counter, counts.bits);
      }
    }
  }
  counts.counters.reserve(kPanel * each);
  for (int i = 0; i < each; ++i) {
    routines_.transpose_bits(&missing_counters_[i], each, &counts.counters[i], each);
  }
  return counts;
}

const Walked& SparseLoop::counts_of(const Step& step, size_t walker) {
  const int rank = step.first_rank + walker, each = groups_ * planes_;
  Walked& counts = walkers_[walker].counts;
  counts.threshold = tile_.threshold;
  if (is_rough_) return counts;

  const MissingCounts& missing = count_missing(step);
  const Line* gone = missing.counters.get() + transposed_line(rank) * each * missing.bits;
  prefetch(gone, each * missing.bits);
  for (int i = 0; i < each; ++i) {
    counts.panel_missing[i / planes_][i % planes_] = {gone + i * missing.bits, missing.bits};
  }
  return counts;
}

int SparseLoop::screen_roughly(const Step& step, int rank, const Walked& counts) {
  const Panels &own = panels(step.side), &other = panels(1 - step.side);
  Rough rough{own.words(rank),
              other.words(step.panel * kPanel),
              {own.plane_words(), other.plane_words()},
              other.variant_words(),
              {},
              is_close_,
              0};
  for (const Slab& slab : own.slabs()) rough.first_word[slab.group + 1] = slab.end;
  const int count = routines_.screen_roughly(counts, rough, passed_);
  spare_recounts_ += kRecounts - rough.recounted;
  return count;
}

void SparseLoop::screen(const Step& step, size_t walker, Candidates& out) {
  const Ranking &own = operand(step.side).ranking(), &other = operand(1 - step.side).ranking();
  const int rank = step.first_rank + walker;
  const bool serves_both = tile_.is_diagonal() && rank / kPanel != step.panel;
  const Walked& counts = counts_of(step, walker);
  const int count = is_rough_ ? screen_roughly(step, rank, counts)
                              : routines_.screen_walked(tile_.screen, counts, passed_);
  for (int i = 0; i < count; ++i) {
    const size_t partner = step.panel * kPanel + passed_[i].place;
    if (partner >= other.places.size()) continue;
    keep(passed_[i], own.places[rank], other.places[partner], step.side == 0, out);
    if (serves_both) keep(passed_[i], own.places[rank], other.places[partner], step.side != 0, out);
  }
}

void SparseLoop::keep(const Passed& passed, int walker, int partner, bool walker_is_a,
                      Candidates& out) const {
  const int a = walker_is_a ? walker : partner, b = walker_is_a ? partner : walker;
  const Span& span = tile_.spans[a];
  if (b < span.start || b >= span.stop || (b >= span.skip_start && b < span.skip_stop)) return;
  const int levels = planes_ + 1, cells = levels * levels;
  const int down = walker_is_a ? levels : 1, across = walker_is_a ? 1 : levels;
  int32_t* counts = out.counts + out.found * groups_ * cells;
  for (int g = 0; g < groups_; ++g) {
    for (int i = 0; i < levels; ++i) {
      for (int j = 0; j < levels; ++j) *counts++ = passed.counts[g * cells + i * down + j * across];
    }
  }
  out.a[out.found] = a;
  out.b[out.found++] = b;
}

}  // namespace dscan
