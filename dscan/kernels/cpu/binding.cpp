// The CPU kernel's part of dscan.native._core. It only checks and converts arguments.
#include "dscan/native/binding.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "dscan/kernels/cpu/scanner.h"

namespace {

void make_operand(dscan::Operand* self, const std::vector<Array<const uint8_t, 3>>& bits,
                  const std::vector<int>& sizes, std::optional<Array<const int32_t, 1>> weights) {
  require(!bits.empty() && bits.size() == sizes.size(), "each sample group needs a size");
  std::vector<dscan::GroupBits> groups;
  for (size_t g = 0; g < bits.size(); ++g) {
    require(bits[g].shape(0) == bits[0].shape(0) && bits[g].shape(1) == bits[0].shape(1),
            "the sample groups differ in planes or variants");
    groups.push_back({bits[g].data(), bits[g].shape(2), sizes[g]});
  }
  std::vector<int32_t> trait;
  if (weights) trait.assign(weights->data(), weights->data() + weights->size());
  nb::gil_scoped_release released;
  new (self) dscan::Operand(groups, bits[0].shape(1), bits[0].shape(0) - 1, std::move(trait));
}

dscan::Counting start(dscan::Scanner& scanner, const std::string& screen, double threshold,
                      const dscan::Operand& a, const dscan::Operand& b,
                      Array<const int32_t, 2> spans) {
  require(spans.shape(0) == size_t(a.view().variants) && spans.shape(1) == 4,
          "the mask needs one span for each variant of a");
  nb::gil_scoped_release released;
  return scanner.start(screen, threshold, a, b, reinterpret_cast<const dscan::Span*>(spans.data()));
}

std::pair<size_t, bool> next(dscan::Scanner& scanner, double threshold, Array<int32_t, 2> pairs,
                             Array<int32_t, 4> counts) {
  const size_t capacity = counts.shape(0);
  require(pairs.shape(0) == 2 && pairs.shape(1) == capacity &&
              counts.size() == capacity * scanner.cells(),
          "the output arrays do not fit the blocks");
  dscan::Candidates out{0, capacity, pairs.data(), pairs.data() + capacity, counts.data()};
  nb::gil_scoped_release released;
  const bool done = scanner.next(threshold, out);
  return {out.found, done};
}

bool sum_r2(dscan::Scanner& scanner, const dscan::Operand& a, const dscan::Operand& b,
            Array<const int32_t, 2> spans, Array<int64_t, 1> of_a, Array<int64_t, 1> of_b) {
  require(spans.shape(0) == size_t(a.view().variants) && spans.shape(1) == 4 &&
              of_a.size() == spans.shape(0) && of_b.size() == size_t(b.view().variants),
          "each variant needs its span and its sum");
  nb::gil_scoped_release released;
  return scanner.sum_r2(a, b, reinterpret_cast<const dscan::Span*>(spans.data()),
                        {of_a.data(), of_b.data()});
}

}  // namespace

void define_cpu_kernel(nb::module_& m) {
  nb::class_<dscan::Operand>(m, "Operand")
      .def("__init__", make_operand, "bits"_a, "sizes"_a, "weights"_a.none() = nb::none())
      .def_prop_ro("nbytes", &dscan::Operand::bytes);
  m.def("instruction_sets", dscan::instruction_sets);
  nb::enum_<dscan::Counting>(m, "Counting")
      .value("CHEAPER", dscan::Counting::kCheaper)
      .value("DENSE", dscan::Counting::kDense)
      .value("SPARSE", dscan::Counting::kSparse);
  nb::class_<dscan::Scanner>(m, "Scanner")
      .def(nb::init<const std::string&, dscan::Counting>(), "instruction_set"_a, "counting"_a)
      .def("start", start, "screen"_a, "threshold"_a, "a"_a, "b"_a, "spans"_a.noconvert())
      .def("sum_r2", sum_r2, "a"_a, "b"_a, "spans"_a.noconvert(), "of_a"_a.noconvert(),
           "of_b"_a.noconvert())
      .def("next", next, "threshold"_a, "pairs"_a.noconvert(), "counts"_a.noconvert());
}
