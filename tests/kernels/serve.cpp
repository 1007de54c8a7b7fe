// Serves scans over standard input and output, so that the kernel suite can test builds that
// Python cannot load: another architecture under an emulator, or one with sanitizers.
#include <cstdio>
#include <string>
#include <vector>

#include "dscan/kernels/cpu/dispatch.h"
#include "dscan/kernels/cpu/operand.h"

namespace {

template <class T>
std::vector<T> receive() {
  int64_t count = 0;
  if (std::fread(&count, sizeof count, 1, stdin) != 1) std::exit(0);
  std::vector<T> items(count / sizeof(T));
  if (count && std::fread(items.data(), count, 1, stdin) != 1) std::exit(1);
  return items;
}

std::string receive_text() {
  const auto letters = receive<char>();
  return {letters.begin(), letters.end()};
}

dscan::Operand receive_block() {
  const auto shape = receive<int32_t>();  // variants, levels, then each group's samples
  std::vector<std::vector<uint8_t>> bits;
  std::vector<dscan::GroupBits> groups;
  for (size_t g = 2; g < shape.size(); ++g) {
    bits.push_back(receive<uint8_t>());
    groups.push_back({bits.back().data(), bits.back().size() / shape[0] / shape[1], shape[g]});
  }
  return dscan::Operand(groups, shape[0], shape[1] - 1);
}

}  // namespace

int main() {
  for (;;) {
    const std::string instruction_set = receive_text(), screen = receive_text();
    const dscan::Operand a = receive_block(), b = receive_block();
    const auto spans = receive<dscan::Span>();
    const size_t cells = a.view().groups * (a.view().planes + 1) * (a.view().planes + 1);
    std::vector<int32_t> first(dscan::kPatchPairs), second(first), counts(first.size() * cells);
    dscan::ScanRequest request{a.view(),     b.view(),     spans.data(),  receive<double>()[0], 0,
                               first.size(), first.data(), second.data(), counts.data(),        {}};
    while (request.cursor >= 0) {
      const int64_t found = dscan::scan(instruction_set, screen, request);
      const int64_t header[] = {found, request.cursor};
      std::fwrite(header, sizeof header, 1, stdout);
      std::fwrite(first.data(), 4, found, stdout);
      std::fwrite(second.data(), 4, found, stdout);
      std::fwrite(counts.data(), 4, found * cells, stdout);
    }
    std::fflush(stdout);
  }
}
