#include "dscan/native/variant_names.h"

#include <array>
#include <functional>
#include <optional>
#include <string_view>

namespace dscan {
namespace {

using Text = std::string_view;
// Where the first allele starts and ends, and then the second.
using Alleles = std::array<size_t, 4>;

constexpr int64_t kMaxPosition = (int64_t{1} << 40) - 1;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_base(char c) {
  const char upper = c & ~0x20;
  return upper == 'A' || upper == 'C' || upper == 'G' || upper == 'T' || upper == 'N';
}

bool is_separator(char c) { return c == ':' || c == '_' || c == '-' || c == '/' || c == '>'; }

size_t end_of_bases(Text name, size_t start) {
  while (start < name.size() && is_base(name[start])) ++start;
  return start;
}

// Finds two runs of bases from `start`, with a separator between them and before any more text.
std::optional<Alleles> find_bases(Text name, size_t start) {
  const size_t middle = end_of_bases(name, start);
  if (middle == start || middle == name.size() || !is_separator(name[middle])) return {};
  const size_t end = end_of_bases(name, middle + 1);
  if (end == middle + 1 || (end < name.size() && !is_separator(name[end]))) return {};
  return Alleles{start, middle, middle + 1, end};
}

// Finds REF:ALT of any kind from `start` to the end, without the apostrophes that escape them.
std::optional<Alleles> find_any_alleles(Text name, size_t start) {
  const size_t middle = name.find(':', start);
  if (middle == Text::npos || middle == start || middle + 1 == name.size()) return {};
  return Alleles{start + (name[start] == '\''), middle, middle + 1 + (name[middle + 1] == '\''),
                 name.size()};
}

struct Name {
  size_t contig_end = 0;
  int64_t position = 0;
  Alleles alleles{};
};

// Reads the digits from `at`, which may have commas between thousands, and moves `at` past them.
int64_t read_position(Text name, size_t& at) {
  int64_t position = 0;
  for (; at < name.size() && position <= kMaxPosition; ++at) {
    if (is_digit(name[at]))
      position = 10 * position + (name[at] - '0');
    else if (name[at] != ',' || !position)
      break;
  }
  return position <= kMaxPosition ? position : 0;
}

Name split(Text name) {
  // Without a colon, the contig ends at an underscore or a dash, of which it may hold some too.
  const bool has_colon = name.find(':') != Text::npos;
  for (size_t end = 1; end < name.size(); ++end) {
    if (has_colon ? name[end] != ':' : name[end] != '_' && name[end] != '-') continue;
    size_t at = end + 1;
    const int64_t position = read_position(name, at);
    if (!position) continue;
    const Name without_alleles{end, position, {end, end, end, end}};
    if (at == name.size()) return without_alleles;
    if (!is_separator(name[at])) continue;
    if (const auto bases = find_bases(name, at + 1)) return {end, position, *bases};
    // After a colon, a dash makes a range.
    if (!has_colon || name[at] == '-') continue;
    const auto alleles = find_any_alleles(name, at + 1);
    return alleles ? Name{end, position, *alleles} : without_alleles;
  }
  return {};
}

}  // namespace

void hash_texts(const char* bytes, const int32_t* starts, size_t count, uint64_t* hashes) {
  for (size_t i = 0; i < count; ++i)
    hashes[i] = std::hash<Text>{}(Text(bytes + starts[i], starts[i + 1] - starts[i]));
}

void split_variant_names(const char* bytes, const int32_t* starts, size_t count, int64_t* positions,
                         int32_t* cuts) {
  for (size_t i = 0; i < count; ++i) {
    const Name name = split(Text(bytes + starts[i], starts[i + 1] - starts[i]));
    positions[i] = name.position;
    *cuts++ = starts[i];
    *cuts++ = starts[i] + int32_t(name.contig_end);
    for (const size_t cut : name.alleles) *cuts++ = starts[i] + int32_t(cut);
  }
}

}  // namespace dscan
