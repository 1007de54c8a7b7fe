// The one file that knows Python. Each function checks its arrays, then works without the GIL.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "dscan/formats/vcf_records.h"
#include "dscan/kernels/cpu/dispatch.h"
#include "dscan/kernels/cpu/operand.h"
#include "dscan/native/select_bits.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace {

template <class T, size_t kDimensions>
using Array = nb::ndarray<T, nb::ndim<kDimensions>, nb::c_contig, nb::device::cpu>;

void require(bool condition, const char* message) {
  if (!condition) throw nb::value_error(message);
}

void make_operand(dscan::Operand* self, const std::vector<Array<const uint8_t, 3>>& bits,
                  const std::vector<int>& sizes) {
  require(!bits.empty() && bits.size() == sizes.size(), "each sample group needs a size");
  std::vector<dscan::GroupBits> groups;
  for (size_t g = 0; g < bits.size(); ++g) {
    require(bits[g].shape(0) == bits[0].shape(0) && bits[g].shape(1) == bits[0].shape(1),
            "the sample groups differ in planes or variants");
    groups.push_back({bits[g].data(), bits[g].shape(2), sizes[g]});
  }
  nb::gil_scoped_release released;
  new (self) dscan::Operand(groups, bits[0].shape(1), bits[0].shape(0) - 1);
}

std::pair<size_t, int64_t> scan(const std::string& instruction_set, const std::string& screen,
                                const dscan::Operand& a, const dscan::Operand& b,
                                Array<const int32_t, 2> spans, double threshold, int64_t cursor,
                                Array<int32_t, 2> pairs, Array<int32_t, 4> counts) {
  const dscan::OperandView& view = a.view();
  const size_t capacity = counts.shape(0), levels = view.planes + 1;
  require(spans.shape(0) == size_t(view.variants) && spans.shape(1) == 4,
          "the mask needs one span for each variant of a");
  require(pairs.shape(0) == 2 && pairs.shape(1) == capacity &&
              counts.shape(1) == size_t(view.groups) && counts.shape(2) == levels &&
              counts.shape(3) == levels,
          "the output arrays do not fit the blocks");
  dscan::ScanRequest request{};
  request.a = view;
  request.b = b.view();
  request.spans = reinterpret_cast<const dscan::Span*>(spans.data());
  request.threshold = threshold;
  request.cursor = cursor;
  request.capacity = capacity;
  request.out_a = pairs.data();
  request.out_b = pairs.data() + capacity;
  request.out_counts = counts.data();
  nb::gil_scoped_release released;
  const size_t found = dscan::scan(instruction_set, screen, request);
  return {found, request.cursor};
}

void select_bits(Array<const uint8_t, 2> rows, Array<const uint8_t, 1> mask,
                 Array<uint8_t, 2> out) {
  require(mask.shape(0) == rows.shape(1), "the mask is not as long as a row");
  require(out.shape(0) == rows.shape(0) &&
              out.shape(1) == (dscan::count_bits(mask.data(), mask.size()) + 7) / 8,
          "the output does not fit the mask");
  nb::gil_scoped_release released;
  dscan::select_bits(rows.data(), rows.shape(0), rows.shape(1), mask.data(), out.data());
}

template <class Container>
nb::bytes as_bytes(const Container& items) {
  return nb::bytes(items.data(), items.size() * sizeof items[0]);
}

dscan::VcfRecords parse_vcf(const nb::bytes& text, size_t samples, bool keep_half_calls) {
  const std::string_view lines(text.c_str(), text.size());
  nb::gil_scoped_release released;
  return dscan::parse_vcf_records(lines, samples, keep_half_calls);
}

}  // namespace

NB_MODULE(_native, m) {
  // Objects that an interrupted command still holds at exit are no leak.
  nb::set_leak_warnings(false);
  nb::class_<dscan::Operand>(m, "Operand")
      .def("__init__", make_operand, "bits"_a, "sizes"_a)
      .def_prop_ro("nbytes", &dscan::Operand::bytes);
  m.def("instruction_sets", dscan::instruction_sets);
  m.def("scan", scan, "instruction_set"_a, "screen"_a, "a"_a, "b"_a, "spans"_a, "threshold"_a,
        "cursor"_a, "pairs"_a.noconvert(), "counts"_a.noconvert());
  m.def("select_bits", select_bits, "rows"_a, "mask"_a, "out"_a.noconvert());

  using Records = dscan::VcfRecords;
  nb::class_<Records>(m, "VcfRecords")
      .def_prop_ro("labels", [](const Records& r) { return as_bytes(r.labels); })
      .def_prop_ro("positions", [](const Records& r) { return as_bytes(r.positions); })
      .def_prop_ro("facts", [](const Records& r) { return as_bytes(r.facts); })
      .def_prop_ro("bits", [](const Records& r) { return as_bytes(r.bits); })
      .def_prop_ro("error", [](const Records& r) { return as_bytes(r.error); })
      .def_ro("lines", &Records::lines);
  m.def("parse_vcf", parse_vcf, "text"_a, "samples"_a, "keep_half_calls"_a);
}
