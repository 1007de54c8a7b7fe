#include "dscan/kernels/cpu/scanner.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "dscan/kernels/screens.h"

namespace dscan {
namespace {

std::vector<std::pair<std::string, const Routines*>> usable() {
  std::vector<std::pair<std::string, const Routines*>> found;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi2") &&
      __builtin_cpu_supports("avx512vpopcntdq")) {
    found.emplace_back("avx512", &kAvx512);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.emplace_back("avx2", &kAvx2);
  }
#elif defined(__aarch64__)
  found.emplace_back("neon", &kNeon);
#endif
  found.emplace_back("portable", &kPortable);
  return found;
}

const Routines& find_routines(const std::string& instruction_set) {
  for (const auto& [name, routines] : usable()) {
    if (name == instruction_set) return *routines;
  }
  throw std::invalid_argument("this processor does not run " + instruction_set);
}

// With more missing calls, their lists would outgrow what _working_bytes() in __init__.py sets
// aside.
bool has_few_missing(const Operand& operand) {
  const size_t words = size_t(operand.view().words) * operand.view().variants;
  return operand.ranking().missing_calls <= std::max<size_t>(words, 4 << 20);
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
        kIsWeighted<Screen> == (operand.weights != nullptr) &&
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

Scanner::Scanner(const std::string& instruction_set, Counting counting)
    : routines_(find_routines(instruction_set)), asked_(counting), sparse_(routines_) {}

Counting Scanner::start(const std::string& screen, double threshold, const Operand& a,
                        const Operand& b, const Span* spans) {
  if (!same_samples(a.view(), b.view())) {
    throw std::invalid_argument("the two blocks hold different samples");
  }
  screen_ = find_screen(screen, a.view());
  cells_ = a.view().groups * (a.view().planes + 1) * (a.view().planes + 1);
  spans_.assign(spans, spans + a.view().variants);
  const Tile tile{{&a, &b}, spans_.data(), screen_, threshold};
  // Only dense counting adds up weights.
  const bool is_forced = asked_ == Counting::kSparse && !a.view().weights;
  const bool is_open =
      asked_ == Counting::kCheaper && !a.view().weights && has_few_missing(a) && has_few_missing(b);
  const double dense = is_open ? dense_cycles(tile, routines_) : 0;
  if (is_forced || (is_open && loading_cycles(tile) < dense)) {
    if (Plan plan = plan_sparse(tile, routines_); is_forced || plan.cycles < dense) {
      sparse_.start(tile, std::move(plan.steps));
      return chosen_ = Counting::kSparse;
    }
  }
  scratch_.reserve(kPatchPairs * kMaxCells);
  dense_ = {a.view(), b.view(), spans_.data(), threshold, 0, scratch_.get()};
  return chosen_ = Counting::kDense;
}

bool Scanner::sum_r2(const Operand& a, const Operand& b, const Span* spans,
                     int64_t* const (&sums)[2]) {
  // What it costs to write a pair as a candidate, and to read it again.
  constexpr double kCandidateCycles = 100;
  if (!same_samples(a.view(), b.view()))
    throw std::invalid_argument("the two blocks hold different samples");
  const Tile tile{{&a, &b}, spans, find_screen("r2_genotype", a.view()), 0};
  if (asked_ == Counting::kDense || a.view().group_size[0] >= 1 << 16 || !has_few_missing(a) ||
      !has_few_missing(b))
    return false;
  double scanning = dense_cycles(tile, routines_);
  for (int v = 0; v < a.view().variants; ++v)
    scanning += kCandidateCycles * (spans[v].stop - spans[v].start);
  Plan plan = plan_sparse(tile, routines_);
  if (asked_ == Counting::kCheaper && plan.cycles > scanning) return false;
  sparse_.start(tile, std::move(plan.steps));
  sparse_.sum_r2(sums);
  return true;
}

bool Scanner::next(double threshold, Candidates& out) {
  if (out.capacity < kLeastRoom) throw std::invalid_argument("too little room for candidates");
  dense_.threshold = threshold;
  return chosen_ == Counting::kSparse ? sparse_.run(threshold, out)
                                      : routines_.scan_dense(screen_, dense_, out);
}

}  // namespace dscan
