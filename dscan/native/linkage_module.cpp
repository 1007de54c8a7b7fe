// The part of dscan.native._core that LD analyses use. It only checks and converts arguments.
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "dscan/native/binding.h"
#include "dscan/native/blocks.h"
#include "dscan/native/correlate.h"
#include "dscan/native/evidence.h"
#include "dscan/native/haplotypes.h"
#include "dscan/native/links.h"

namespace {

// The offset in its block of each pair's variant; and the block's moments and loadings.
using Side = std::tuple<Array<const int32_t, 1>, Array<const int64_t, 2>, Array<const double, 2>>;
using Counts = Array<const int32_t, 4>;
using Scores = std::tuple<Array<const double, 2>, Array<int64_t, 2>>;

dscan::Variants variants_of(const Side& side) {
  const auto& [offsets, moments, loadings] = side;
  require(moments.shape(1) == 3 && loadings.shape(0) == moments.shape(0),
          "each variant needs three moments, and its loadings");
  return {moments.shape(0), reinterpret_cast<const dscan::Moments*>(moments.data()),
          loadings.data(), loadings.shape(1)};
}

// Check a batch of pairs, and call `function` with its tables and its two blocks.
template <class Function>
void on_pairs(const Counts& counts, const Side& a, const Side& b, int64_t samples,
              Function function) {
  const size_t pairs = std::get<0>(a).size();
  require(std::get<0>(b).size() == pairs && counts.size() == 9 * pairs,
          "each pair needs nine counts");
  const dscan::Variants of_a = variants_of(a);
  const dscan::Variants of_b = variants_of(b);
  require(of_a.width == of_b.width, "the two blocks differ in covariates");
  const dscan::Tables tables{pairs, std::get<0>(a).data(), std::get<0>(b).data(), counts.data(),
                             samples};
  nb::gil_scoped_release released;
  require(function(tables, of_a, of_b), "a pair lies outside the blocks or the output");
}

template <class T>
void fill_correlations(Counts counts, Side a, Side b, int64_t samples, int32_t first_a,
                       int32_t first_b, bool is_symmetric, Array<T, 2> out) {
  require(!is_symmetric || out.shape(0) == out.shape(1), "only a square can be symmetric");
  const dscan::Rectangle<T> rectangle{out.data(), out.shape(0), out.shape(1),
                                      first_a,    first_b,      is_symmetric};
  on_pairs(counts, a, b, samples,
           [&](auto&... all) { return dscan::correlate(all..., rectangle); });
}

template <class T>
void define_filling(nb::module_& m) {
  m.def("fill_correlations", fill_correlations<T>, "counts"_a, "a"_a, "b"_a, "samples"_a,
        "first_a"_a, "first_b"_a, "is_symmetric"_a, "out"_a.noconvert());
}

void correlate(Counts counts, Side a, Side b, int64_t samples, Array<double, 1> out) {
  require(out.size() == counts.shape(0), "each pair needs room for its r");
  on_pairs(counts, a, b, samples,
           [&](auto&... all) { return dscan::correlate(all..., out.data()); });
}

void add_scores(Counts counts, Side a, Side b, int64_t samples, Scores to_a, Scores to_b) {
  const size_t width = std::get<0>(to_a).shape(1);
  const auto scores = [width](const Scores& arrays, const Side& side) {
    const auto& [weights, sums] = arrays;
    require(weights.size() == width * std::get<1>(side).shape(0) && sums.size() == weights.size(),
            "each variant needs its weights and sums");
    return dscan::Scores{weights.data(), sums.data()};
  };
  const dscan::Scores of_a = scores(to_a, a);
  const dscan::Scores of_b = scores(to_b, b);
  on_pairs(counts, a, b, samples,
           [&](auto&... all) { return dscan::add_scores(all..., width, of_a, of_b); });
}

using Links =
    std::tuple<Array<const int32_t, 1>, Array<const int32_t, 1>, Array<const uint64_t, 1>>;

// Check that the links are among so many variants, and return them as the core takes them.
dscan::Links checked_links(const Links& links, int64_t variants) {
  const auto& [variant, first_partner, bits] = links;
  bool fits = variant.size() == bits.size() && first_partner.size() == bits.size();
  for (size_t i = 0; fits && i < bits.size(); ++i)
    fits = variant(i) >= 0 && variant(i) < variants && first_partner(i) >= 0 && bits(i) &&
           int64_t(first_partner(i)) + 63 - __builtin_clzll(bits(i)) < variants;
  require(fits, "a link lies outside the variants");
  return {bits.size(), variant.data(), first_partner.data(), bits.data()};
}

void find_pruning_turns(Array<const int64_t, 1> keys, int64_t reach, Array<int32_t, 1> out) {
  require(out.size() == keys.size(), "each variant needs room for its turn");
  require(reach >= 0 && std::is_sorted(keys.data(), keys.data() + keys.size()),
          "the window must move on");
  dscan::find_pruning_turns(keys.data(), keys.size(), reach, out.data());
}

void prune(Links links, Array<const double, 1> major, Array<bool, 1> kept) {
  require(major.size() == kept.size(), "each variant needs its frequency");
  const dscan::Links checked = checked_links(links, kept.size());
  nb::gil_scoped_release released;
  dscan::prune(checked, major.data(), kept.data());
}

void take_clumps(Links links, Array<const int32_t, 1> turn, int64_t complete_below,
                 Array<int32_t, 1> clump, Array<bool, 1> must_wait) {
  const dscan::Links checked = checked_links(links, clump.size());
  require(turn.size() == clump.size() && must_wait.size() == checked.count,
          "each variant needs its turn, and each link its flag");
  nb::gil_scoped_release released;
  dscan::take_clumps(checked, clump.size(), turn.data(), complete_below, clump.data(),
                     must_wait.data());
}

void block_evidence(Counts counts, Array<uint8_t, 1> out) {
  require(counts.size() == 9 * out.size(), "each pair needs nine counts");
  nb::gil_scoped_release released;
  dscan::find_evidence(counts.data(), out.size(), out.data());
}

// Write only r2 and |D'|, to the few digits that a picture needs.
void likeliest_linkage(Counts counts, Array<double, 2> out) {
  const size_t pairs = out.shape(1);
  require(out.shape(0) == 2 && counts.size() == 9 * pairs, "each pair needs nine counts");
  nb::gil_scoped_release released;
  constexpr size_t kBatch = 256;
  int64_t n[kBatch];
  double figures[6 * kBatch];
  for (size_t first = 0; first < pairs; first += kBatch) {
    const size_t size = std::min(kBatch, pairs - first);
    dscan::ml_linkage(counts.data() + 9 * first, size, dscan::Precision::kRough, n, figures);
    for (size_t i = 0; i < size; ++i) {
      out(0, first + i) = figures[3 * size + i];
      out(1, first + i) = std::abs(figures[5 * size + i]);
    }
  }
}

void haplotype_linkage(Array<const int32_t, 2> tables, Array<int64_t, 1> n, Array<double, 2> out) {
  require(tables.size() == 4 * n.size() && out.size() == 6 * n.size(),
          "each pair needs four counts");
  nb::gil_scoped_release released;
  dscan::haplotype_linkage(tables.data(), n.size(), n.data(), out.data());
}

void ml_linkage(Array<const int32_t, 2> tables, Array<int64_t, 1> n, Array<double, 2> out) {
  require(tables.size() == 9 * n.size() && out.size() == 6 * n.size(),
          "each pair needs nine counts");
  nb::gil_scoped_release released;
  dscan::ml_linkage(tables.data(), n.size(), dscan::Precision::kFull, n.data(), out.data());
}

template <class T>
nb::bytes to_bytes(const std::vector<T>& items) {
  return nb::bytes(items.data(), items.size() * sizeof(T));
}

template <class T>
std::vector<T> from_bytes(const nb::bytes& bytes) {
  require(bytes.size() % sizeof(T) == 0, "the state is cut short");
  std::vector<T> items(bytes.size() / sizeof(T));
  if (!items.empty()) std::memcpy(items.data(), bytes.c_str(), bytes.size());
  return items;
}

// A finder with the positions that it reads. See _core.pyi for its methods.
class BlockFinder {
 public:
  explicit BlockFinder(Array<const int64_t, 1> positions)
      : positions_(positions), finder_(positions.data()) {}

  void add(Array<const int32_t, 1> partners, Array<const uint8_t, 2> evidence, int64_t origin) {
    const auto& state = finder_.state;
    require(
        evidence.shape(0) >= partners.size() && state.added + partners.size() <= positions_.size(),
        "each variant needs its position and its evidence");
    nb::gil_scoped_release released;
    for (size_t i = 0; i < partners.size(); ++i) {
      const int64_t count = partners(i);
      const int64_t stop = state.added - origin;
      const bool has_evidence = count <= stop && stop <= int64_t(evidence.shape(1));
      require(!count || (has_evidence && size_t(count) <= state.tallies.size()),
              "the windows must move on, within the evidence");
      finder_.add(count ? &evidence(i, stop - count) : nullptr, count);
    }
  }

  int64_t added() const { return finder_.state.added; }

  void finish() { finder_.choose(added()); }

  nb::tuple save() const {
    const auto& state = finder_.state;
    return nb::make_tuple(state.added, state.settled, to_bytes(state.tallies),
                          to_bytes(state.candidates), to_bytes(state.blocks));
  }

  void restore(int64_t added, int64_t settled, nb::bytes tallies, nb::bytes candidates,
               nb::bytes blocks) {
    using Finder = dscan::BlockFinder;
    Finder::State state{added, settled, from_bytes<Finder::Tally>(tallies),
                        from_bytes<Finder::Candidates>(candidates),
                        from_bytes<Finder::Block>(blocks)};
    bool fits = 0 <= settled && settled <= added && added <= int64_t(positions_.size()) &&
                int64_t(state.tallies.size()) <= added;
    for (const auto& entry : state.candidates)
      fits = fits && entry.last < added && entry.bits &&
             64 * (entry.stop_word - int64_t(1)) + 63 - __builtin_clzll(entry.bits) < entry.last;
    require(fits, "the state is of other variants");
    finder_.state = std::move(state);
  }

 private:
  Array<const int64_t, 1> positions_;
  dscan::BlockFinder finder_;
};

}  // namespace

void define_linkage(nb::module_& m) {
  define_filling<float>(m);
  define_filling<double>(m);
  m.def("correlate", correlate, "counts"_a, "a"_a, "b"_a, "samples"_a, "out"_a.noconvert());
  m.def("add_scores", add_scores, "counts"_a, "a"_a, "b"_a, "samples"_a, "to_a"_a.noconvert(),
        "to_b"_a.noconvert());
  m.def("find_pruning_turns", find_pruning_turns, "keys"_a, "reach"_a, "out"_a.noconvert());
  m.def("prune", prune, "links"_a, "major"_a, "kept"_a.noconvert());
  m.def("take_clumps", take_clumps, "links"_a, "turn"_a, "complete_below"_a, "clump"_a.noconvert(),
        "must_wait"_a.noconvert());
  m.def("block_evidence", block_evidence, "counts"_a, "out"_a.noconvert());
  m.def("haplotype_linkage", haplotype_linkage, "tables"_a, "n"_a.noconvert(), "out"_a.noconvert());
  m.def("ml_linkage", ml_linkage, "tables"_a, "n"_a.noconvert(), "out"_a.noconvert());
  m.def("likeliest_linkage", likeliest_linkage, "counts"_a, "out"_a.noconvert());
  nb::class_<BlockFinder>(m, "BlockFinder")
      .def(nb::init<Array<const int64_t, 1>>(), "positions"_a)
      .def_prop_ro("added", &BlockFinder::added)
      .def("add", &BlockFinder::add, "partners"_a, "evidence"_a, "origin"_a)
      .def("finish", &BlockFinder::finish)
      .def("save", &BlockFinder::save)
      .def("restore", &BlockFinder::restore);
}
