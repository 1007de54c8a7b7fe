// The part of dscan.native._core that LD analyses use. It only checks and converts arguments.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cmath>

#include "dscan/native/binding.h"
#include "dscan/native/blocks.h"
#include "dscan/native/correlate.h"
#include "dscan/native/evidence.h"
#include "dscan/native/haplotypes.h"
#include "dscan/native/pruning.h"

namespace {

// The places in its block of each pair's variant; and the block's moments and loadings.
using Side = std::tuple<Array<const int32_t, 1>, Array<const int64_t, 2>, Array<const double, 2>>;
using Counts = Array<const int32_t, 4>;
using Scores = std::tuple<Array<const double, 2>, Array<int64_t, 2>>;

dscan::Variants variants_of(const Side& side) {
  const auto& [places, moments, loadings] = side;
  require(moments.shape(1) == 3 && loadings.shape(0) == moments.shape(0),
          "each variant needs three moments, and its loadings");
  return {moments.shape(0), reinterpret_cast<const dscan::Moments*>(moments.data()),
          loadings.data(), loadings.shape(1)};
}

// Calls `function` with the tables and the two blocks.
template <class Function>
void on_pairs(const Counts& counts, const Side& a, const Side& b, int64_t samples,
              Function function) {
  const size_t pairs = std::get<0>(a).size();
  require(std::get<0>(b).size() == pairs && counts.size() == 9 * pairs,
          "each pair needs nine counts");
  const dscan::Variants of_a = variants_of(a), of_b = variants_of(b);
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
  const auto scores = [width](const Scores& own, const Side& side) {
    const auto& [weights, sums] = own;
    require(weights.size() == width * std::get<1>(side).shape(0) && sums.size() == weights.size(),
            "each variant needs its weights and sums");
    return dscan::Scores{weights.data(), sums.data()};
  };
  const dscan::Scores of_a = scores(to_a, a), of_b = scores(to_b, b);
  on_pairs(counts, a, b, samples,
           [&](auto&... all) { return dscan::add_scores(all..., width, of_a, of_b); });
}

void prune(Array<const int32_t, 1> earlier, Array<const int32_t, 1> later,
           Array<const int64_t, 1> cuts, Array<const double, 1> major, Array<bool, 1> kept) {
  const int64_t *start = cuts.data(), *stop = start + cuts.size();
  require(start < stop && std::is_sorted(start, stop) && *start >= 0 &&
              stop[-1] <= int64_t(kept.size()) && major.size() == kept.size(),
          "the groups must be runs of the variants");
  bool fits = earlier.size() == later.size();
  for (size_t i = 0; fits && i < later.size(); ++i)
    fits = earlier(i) >= 0 && earlier(i) < later(i) && later(i) >= *start && later(i) < stop[-1];
  require(fits, "a link lies outside the groups");
  nb::gil_scoped_release released;
  dscan::prune(earlier.data(), later.data(), later.size(), start, cuts.size() - 1, major.data(),
               kept.data());
}

void block_evidence(Counts counts, Array<uint8_t, 1> out) {
  require(counts.size() == 9 * out.size(), "each pair needs nine counts");
  nb::gil_scoped_release released;
  dscan::find_evidence(counts.data(), out.size(), out.data());
}

// Writes only r2 and |D'|, to the few digits that a picture needs.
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

struct BlockFinder : dscan::BlockFinder {
  int64_t last_earlier = -1;

  void add_all(Array<const int64_t, 1> positions, Array<const int64_t, 1> earlier,
               Array<const uint8_t, 1> evidence) {
    require(positions.size() == earlier.size(), "each variant needs its number of partners");
    size_t at = 0;
    for (size_t v = 0; v < earlier.size(); at += last_earlier = earlier(v++)) {
      require(
          earlier(v) >= 0 && earlier(v) <= last_earlier + 1 && at + earlier(v) <= evidence.size(),
          "the windows must move on, within the evidence");
      add(positions(v), evidence.data() + at, earlier(v));
    }
  }
};

}  // namespace

void define_linkage(nb::module_& m) {
  define_filling<float>(m);
  define_filling<double>(m);
  m.def("correlate", correlate, "counts"_a, "a"_a, "b"_a, "samples"_a, "out"_a.noconvert());
  m.def("add_scores", add_scores, "counts"_a, "a"_a, "b"_a, "samples"_a, "to_a"_a.noconvert(),
        "to_b"_a.noconvert());
  m.def("prune", prune, "earlier"_a, "later"_a, "cuts"_a, "major"_a, "kept"_a.noconvert());
  m.def("block_evidence", block_evidence, "counts"_a, "out"_a.noconvert());
  m.def("haplotype_linkage", haplotype_linkage, "tables"_a, "n"_a.noconvert(), "out"_a.noconvert());
  m.def("ml_linkage", ml_linkage, "tables"_a, "n"_a.noconvert(), "out"_a.noconvert());
  m.def("likeliest_linkage", likeliest_linkage, "counts"_a, "out"_a.noconvert());
  nb::class_<BlockFinder>(m, "BlockFinder")
      .def(nb::init<>())
      .def("add", &BlockFinder::add_all, "positions"_a, "earlier"_a, "evidence"_a)
      .def("finish", [](BlockFinder& finder) { return finder.finish(); });
}
