// The extension module. Each function checks its arrays, and releases the GIL for long work.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "dscan/native/binding.h"
#include "dscan/native/cell_sums.h"
#include "dscan/native/coding.h"
#include "dscan/native/equilibrium.h"
#include "dscan/native/key_table.h"
#include "dscan/native/logistic_sums.h"
#include "dscan/native/select_bits.h"
#include "dscan/native/texts.h"
#include "dscan/native/variant_names.h"
#include "dscan/native/vcf/records.h"

namespace {

void select_bits(Array<const uint8_t, 2> rows, Array<const uint8_t, 1> mask,
                 Array<uint8_t, 2> out) {
  require(mask.shape(0) == rows.shape(1), "the mask is not as long as a row");
  require(out.shape(0) == rows.shape(0) &&
              out.shape(1) == (dscan::count_bits(mask.data(), mask.size()) + 7) / 8,
          "the output does not fit the mask");
  nb::gil_scoped_release released;
  dscan::select_bits(rows.data(), rows.shape(0), rows.shape(1), mask.data(), out.data());
}

void permute_bits(Array<const uint8_t, 2> rows, Array<const int32_t, 1> order,
                  Array<uint8_t, 2> out) {
  require(rows.shape(1) % 8 == 0 && order.size() % 32 == 0, "the rows need whole words");
  require(out.shape(0) == rows.shape(0) && out.shape(1) == order.size() / 8,
          "the output does not fit the order");
  for (size_t i = 0; i < order.size(); ++i)
    require(order(i) < int64_t(8 * rows.shape(1)), "no such bit");
  nb::gil_scoped_release released;
  dscan::permute_bits(rows.data(), rows.shape(0), rows.shape(1), order.data(), order.size(),
                      out.data());
}

void cell_sums(Array<const uint64_t, 3> of_a, Array<const uint64_t, 3> of_b,
               Array<const int64_t, 1> a, Array<const int64_t, 1> b, Array<const uint64_t, 1> used,
               Array<const double, 2> values, Array<const double, 2> factors,
               Array<const double, 1> totals, Array<double, 3> cells, Array<double, 3> lost) {
  const size_t words = used.size(), width = values.shape(1), pairs = a.size();
  for (const auto* planes : {&of_a, &of_b})
    require(planes->shape(0) == 3 && planes->shape(2) == words, "each side needs three planes");
  require(
      values.shape(0) == 64 * words && factors.shape(0) == 64 * words && totals.size() == 1 + width,
      "each bit needs its values");
  require(b.size() == pairs && cells.size() == pairs * 9 * (1 + width) &&
              lost.size() == pairs * factors.shape(1) * factors.shape(1),
          "each pair needs room for its sums");
  for (size_t p = 0; p < pairs; ++p)
    require(size_t(a(p)) < of_a.shape(1) && size_t(b(p)) < of_b.shape(1), "no such variant");
  const auto planes = [](const auto& of, int64_t v) {
    return dscan::Planes{&of(0, v, 0), &of(1, v, 0), &of(2, v, 0)};
  };
  nb::gil_scoped_release released;
  for (size_t p = 0; p < pairs; ++p) {
    dscan::cell_sums(
        {words, width, factors.shape(1), used.data(), values.data(), factors.data(), totals.data()},
        planes(of_a, a(p)), planes(of_b, b(p)), &cells(p, 0, 0), &lost(p, 0, 0));
  }
}

void count_among(Array<const uint8_t, 2> rows, Array<const uint8_t, 1> mask,
                 Array<int32_t, 1> out) {
  require(mask.shape(0) == rows.shape(1) && mask.shape(0) % 8 == 0,
          "the mask and the rows need the same whole words");
  require(out.shape(0) == rows.shape(0), "each row needs a count");
  nb::gil_scoped_release released;
  dscan::count_among(rows.data(), rows.shape(0), rows.shape(1), mask.data(), out.data());
}

void hardy_weinberg_p(Array<const int64_t, 2> genotypes, Array<double, 1> out) {
  require(genotypes.shape(0) == 3 && genotypes.shape(1) == out.size(),
          "each variant needs three counts");
  nb::gil_scoped_release released;
  for (size_t v = 0; v < out.size(); ++v) {
    out(v) = dscan::hardy_weinberg_p(genotypes(0, v), genotypes(1, v), genotypes(2, v));
  }
}

void logistic_sums(Array<const double, 2> by_covariate, Array<const double, 2> by_sample,
                   Array<const uint8_t, 2> cells, std::optional<Array<const double, 2>> times,
                   Array<const int64_t, 1> pairs, Array<const double, 2> coefficients,
                   Array<const double, 2> effects, Array<const bool, 2> kept, double least_weight,
                   bool portable, Array<double, 2> out) {
  using namespace dscan::logistic;
  const size_t width = by_covariate.shape(0), n = by_sample.shape(0), count = pairs.shape(0);
  const auto is = [](const auto& array, size_t rows, size_t columns) {
    return array.shape(0) == rows && array.shape(1) == columns;
  };
  require(width && is(by_covariate, width, padded(n)) && is(by_sample, n, padded(width)) &&
              cells.shape(1) == n && (!times || is(*times, cells.shape(0), n)),
          "the covariates and the cells differ in samples");
  require(is(coefficients, count, width) && is(effects, count, kCells) && is(kept, count, kCells) &&
              is(out, count, (1 + width) * (1 + width + kCells) - width),
          "each pair needs its coefficients, effects, kept cells and room for its sums");
  for (size_t p = 0; p < count; ++p) require(size_t(pairs(p)) < cells.shape(0), "no such pair");
  nb::gil_scoped_release released;
  for (size_t p = 0; p < count; ++p) {
    double *score = &out(p, 1), *information = score + width + kCells;
    add_up({n, width, by_covariate.data(), by_sample.data()},
           {&cells(pairs(p), 0), times ? &(*times)(pairs(p), 0) : nullptr, &coefficients(p, 0),
            &effects(p, 0), &kept(p, 0), least_weight},
           portable, {&out(p, 0), score, score + width, information, information + width * width});
  }
}

size_t code_rows(Array<const int32_t, 2> rows, Array<int32_t, 1> codes,
                 Array<int32_t, 2> distinct) {
  require(codes.size() == rows.shape(0) && distinct.size() == rows.size() && codes.size() < 1 << 30,
          "each row needs room for a code");
  nb::gil_scoped_release released;
  return dscan::code_rows(rows.data(), rows.shape(0), rows.shape(1), codes.data(), distinct.data());
}

void pack_codes(Array<const int32_t, 1> places, Array<const int32_t, 1> table, int width,
                Array<uint8_t, 1> out, size_t bits_so_far) {
  require(width >= 1 && width <= 32 && out.size() >= (bits_so_far + places.size() * width) / 8 + 8,
          "too little room");
  nb::gil_scoped_release released;
  require(dscan::pack_codes(places.data(), places.size(), table.data(), table.size(), width,
                            out.data(), bits_so_far),
          "no such place");
}

void mark_places(Array<const int32_t, 1> places, Array<bool, 1> used) {
  nb::gil_scoped_release released;
  require(dscan::mark_places(places.data(), places.size(), used.data(), used.size()),
          "no such place");
}

void count_below(Array<const int64_t, 1> keys, Array<const int64_t, 1> values,
                 Array<int64_t, 1> out) {
  require(out.size() == values.size(), "each value needs room for a count");
  nb::gil_scoped_release released;
  dscan::count_below(keys.data(), keys.size(), values.data(), values.size(), out.data());
}

template <class Container>
nb::bytes as_bytes(const Container& items) {
  return nb::bytes(items.data(), items.size() * sizeof items[0]);
}

nb::bytes pick_texts(const nb::bytes& chunk, Array<const int64_t, 1> places,
                     Array<int32_t, 1> ends) {
  require(ends.size() == places.size(), "each place needs an end");
  std::string bytes;
  require(dscan::pick_texts({chunk.c_str(), chunk.size()}, places.data(), places.size(), bytes,
                            ends.data()),
          "a chunk of text is cut short");
  return as_bytes(bytes);
}

// Checks the bytes and offsets of so many texts, and returns the bytes.
const char* checked_texts(const Array<const int8_t, 1>& bytes,
                          const Array<const int32_t, 1>& starts, size_t count) {
  require(starts.size() == count + 1 && starts(0) == 0 && size_t(starts(count)) == bytes.size() &&
              std::is_sorted(starts.data(), starts.data() + starts.size()),
          "the offsets do not fit the texts");
  return reinterpret_cast<const char*>(bytes.data());
}

void hash_texts(Array<const int8_t, 1> bytes, Array<const int32_t, 1> starts,
                Array<uint64_t, 1> hashes) {
  const char* texts = checked_texts(bytes, starts, hashes.size());
  nb::gil_scoped_release released;
  dscan::hash_texts(texts, starts.data(), hashes.size(), hashes.data());
}

void split_variant_names(Array<const int8_t, 1> bytes, Array<const int32_t, 1> starts,
                         Array<int64_t, 1> positions, Array<int32_t, 1> cuts) {
  const char* texts = checked_texts(bytes, starts, positions.size());
  require(cuts.size() == dscan::kCutsOfName * positions.size(), "each name needs six cuts");
  nb::gil_scoped_release released;
  dscan::split_variant_names(texts, starts.data(), positions.size(), positions.data(), cuts.data());
}

dscan::KeyTable key_table(const Array<const uint64_t, 1>& keys, const Array<uint32_t, 1>& slots) {
  const size_t count = slots.size();
  require(count > std::max<size_t>(keys.size(), 1) && !(count & (count - 1)) &&
              keys.size() < dscan::kNoRow,
          "the slots must be a power of two, and more than the keys");
  return {keys.data(), keys.size(), slots.data(), __builtin_ctzll(count)};
}

void fill_key_table(Array<const uint64_t, 1> keys, Array<uint32_t, 1> slots,
                    Array<uint32_t, 1> next_rows) {
  const auto table = key_table(keys, slots);
  require(next_rows.size() == keys.size(), "each key needs a next row");
  nb::gil_scoped_release released;
  table.fill(next_rows.data());
}

void find_keys(Array<const uint64_t, 1> keys, Array<uint32_t, 1> slots,
               Array<const uint64_t, 1> wanted, Array<uint32_t, 1> first_rows) {
  const auto table = key_table(keys, slots);
  require(first_rows.size() == wanted.size(), "each wanted key needs a row");
  nb::gil_scoped_release released;
  table.find(wanted.data(), wanted.size(), first_rows.data());
}

dscan::VcfRecords parse_vcf(const nb::bytes& text, size_t samples, bool keep_half_calls,
                            bool missing_is_ref, bool prefer_dosages, double dosage_reach,
                            double min_depth, double min_quality) {
  const std::string_view lines(text.c_str(), text.size());
  nb::gil_scoped_release released;
  return dscan::parse_vcf_records(
      lines, samples,
      {keep_half_calls, missing_is_ref, prefer_dosages, dosage_reach, min_depth, min_quality});
}

}  // namespace

NB_MODULE(_core, m) {
  // Objects that an interrupted command still holds at exit are no leak.
  nb::set_leak_warnings(false);
  define_cpu_kernel(m);
  m.def("select_bits", select_bits, "rows"_a, "mask"_a, "out"_a.noconvert());
  m.def("permute_bits", permute_bits, "rows"_a, "order"_a, "out"_a.noconvert());
  m.def("cell_sums", cell_sums, "of_a"_a, "of_b"_a, "a"_a, "b"_a, "used"_a, "values"_a, "factors"_a,
        "totals"_a, "cells"_a.noconvert(), "lost"_a.noconvert());
  m.def("count_among", count_among, "rows"_a, "mask"_a, "out"_a.noconvert());
  m.def("hardy_weinberg_p", hardy_weinberg_p, "genotypes"_a, "out"_a.noconvert());
  m.def("code_rows", code_rows, "rows"_a, "codes"_a.noconvert(), "distinct"_a.noconvert());
  m.def("pack_codes", pack_codes, "places"_a, "table"_a, "width"_a, "out"_a.noconvert(),
        "bits_so_far"_a);
  m.def("mark_places", mark_places, "places"_a, "used"_a.noconvert());
  m.def("count_below", count_below, "keys"_a, "values"_a, "out"_a.noconvert());
  m.def("pick_texts", pick_texts, "chunk"_a, "places"_a, "ends"_a.noconvert());
  m.def("hash_texts", hash_texts, "bytes"_a, "starts"_a, "hashes"_a.noconvert());
  m.def("split_variant_names", split_variant_names, "bytes"_a, "starts"_a,
        "positions"_a.noconvert(), "cuts"_a.noconvert());
  m.def("fill_key_table", fill_key_table, "keys"_a, "slots"_a.noconvert(),
        "next_rows"_a.noconvert());
  m.def("find_keys", find_keys, "keys"_a, "slots"_a.noconvert(), "wanted"_a,
        "first_rows"_a.noconvert());
  m.def("trim_heap", [] {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
  });
  define_linkage(m);
  m.def("logistic_sums", logistic_sums, "by_covariate"_a, "by_sample"_a, "cells"_a,
        "times"_a.none(), "pairs"_a, "coefficients"_a, "effects"_a, "kept"_a, "least_weight"_a,
        "portable"_a, "out"_a.noconvert());

  using Records = dscan::VcfRecords;
  nb::class_<Records>(m, "VcfRecords")
      .def_prop_ro("labels", [](const Records& r) { return as_bytes(r.labels); })
      .def_prop_ro("positions", [](const Records& r) { return as_bytes(r.positions); })
      .def_prop_ro("facts", [](const Records& r) { return as_bytes(r.facts); })
      .def_prop_ro("bits", [](const Records& r) { return as_bytes(r.bits); })
      .def_prop_ro("error", [](const Records& r) { return as_bytes(r.error); })
      .def_ro("lines", &Records::lines);
  m.def("parse_vcf", parse_vcf, "text"_a, "samples"_a, "keep_half_calls"_a, "missing_is_ref"_a,
        "prefer_dosages"_a, "dosage_reach"_a, "min_depth"_a, "min_quality"_a);
}
