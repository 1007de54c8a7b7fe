#include "dscan/kernels/cpu/dispatch.h"

#include <stdexcept>
#include <utility>

#include "dscan/kernels/cpu/operand.h"
#include "dscan/kernels/screens.h"

namespace dscan {
namespace {

std::vector<std::pair<std::string, ScanFunction>> usable() {
  std::vector<std::pair<std::string, ScanFunction>> found;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vpopcntdq")) {
    found.emplace_back("avx512", scan_avx512);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.emplace_back("avx2", scan_avx2);
  }
#elif defined(__aarch64__)
  found.emplace_back("neon", scan_neon);
#endif
  found.emplace_back("portable", scan_portable);
  return found;
}

bool same_samples(const OperandView& a, const OperandView& b) {
  bool same = a.groups == b.groups && a.planes == b.planes && a.slab_count == b.slab_count;
  for (int g = 0; same && g < a.groups; ++g) same = a.group_size[g] == b.group_size[g];
  for (int i = 0; same && i < a.slab_count; ++i) {
    same = a.slabs[i].group == b.slabs[i].group && a.slabs[i].end == b.slabs[i].end;
  }
  return same;
}

int find_screen(const std::string& wanted, const OperandView& operand) {
  int place = 0, found = -1;
  for_each_screen([&](const char* name, auto tag) {
    using Screen = typename decltype(tag)::Type;
    if (wanted == name && Screen::kGroups == operand.groups &&
        Screen::kLevels == operand.planes + 1) {
      found = place;
    }
    ++place;
  });
  if (found < 0) throw std::invalid_argument("no screen " + wanted + " for blocks of this shape");
  return found;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& entry : usable()) names.push_back(entry.first);
  return names;
}

size_t scan(const std::string& instruction_set, const std::string& screen, ScanRequest& request) {
  if (!same_samples(request.a, request.b)) {
    throw std::invalid_argument("the two blocks hold different samples");
  }
  if (request.capacity < kPatchPairs || request.cursor < 0) {
    throw std::invalid_argument("a scan needs a cursor and room for one patch of candidates");
  }
  static thread_local const Aligned<int32_t> scratch = allocate<int32_t>(kScratchWords);
  request.scratch = scratch.get();
  for (const auto& [name, function] : usable()) {
    if (name == instruction_set) return function(find_screen(screen, request.a), request);
  }
  throw std::invalid_argument("this processor does not run " + instruction_set);
}

}  // namespace dscan
