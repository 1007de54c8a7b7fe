#include "dscan/native/blocks.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <queue>
#include <tuple>

#include "dscan/native/evidence.h"

namespace dscan {
namespace {

using Tally = BlockFinder::Tally;

// What a pair adds to a tally, for each byte of evidence.
constexpr auto kTallyOfPair = [] {
  std::array<Tally, 256> tallies{};
  for (int bits = 0; bits < 256; ++bits)
    tallies[bits] = {!!(bits & kRecombinant),
                     {!!(bits & kStrongInTwo), !!(bits & kStrongInFew), !!(bits & kStrongInMany)}};
  return tallies;
}();

void add_to(Tally& sum, const Tally& more) {
  sum.recombinant += more.recombinant;
  for (int bar = 0; bar < 3; ++bar) sum.strong[bar] += more.strong[bar];
}

// Tell whether a run of `variants` that spans so many bases is a candidate, if its ends are in LD.
bool is_candidate(const Tally& tally, int64_t variants, int64_t span) {
  if (variants < 4 && span > (variants == 2 ? 20'000 : 30'000)) return false;
  const int64_t strong = tally.strong[(variants > 2) + (variants > 4)];
  const int64_t informative = strong + tally.recombinant;
  const int64_t fewest = std::min<int64_t>(variants * (variants - 1) / 2, 6);
  return informative >= fewest && 20 * strong > 19 * informative;
}

}  // namespace

void BlockFinder::add(const uint8_t* evidence, int64_t partners) {
  auto& tallies = state.tallies;
  const int64_t last = state.added++;
  const int64_t earliest = last - partners;
  const int64_t first_word = earliest / 64;
  words_.assign(last / 64 + 1 - first_word, 0);
  Tally* const of_partners = tallies.data() + tallies.size() - partners;
  Tally with_last{};
  for (int64_t partner = partners; partner--;) {
    const uint8_t bits = evidence[partner];
    add_to(with_last, kTallyOfPair[bits]);
    add_to(of_partners[partner], with_last);
    const int64_t first = earliest + partner;
    if (bits & kEndsBlock &&
        is_candidate(of_partners[partner], last - first + 1, positions_[last] - positions_[first]))
      words_[first / 64 - first_word] |= uint64_t(1) << first % 64;
  }
  store_candidates(last, first_word);
  tallies.push_back({});
  if (int64_t(tallies.size()) > 2 * partners + 1024)
    tallies.erase(tallies.begin(), tallies.end() - partners - 1);
  if (state.candidates.size() > choose_at_) choose(earliest);
}

// Append `words_` to the candidates, with equal neighbours as one entry.
void BlockFinder::store_candidates(int64_t last, int64_t first_word) {
  for (size_t start = 0, stop = 0; start < words_.size(); start = stop) {
    while (stop < words_.size() && words_[stop] == words_[start]) ++stop;
    if (words_[start])
      state.candidates.push_back(
          {last, int32_t(first_word + start), int32_t(first_word + stop), words_[start]});
  }
}

// Return the first start, from `earliest` on, of a candidate that ends at `last`; or else -1.
int64_t BlockFinder::next_first(size_t& cursor, int64_t last, int64_t earliest) const {
  for (; cursor < state.candidates.size() && state.candidates[cursor].last == last; ++cursor) {
    const Candidates& entry = state.candidates[cursor];
    const int64_t first_word = std::max<int64_t>(entry.first_word, earliest / 64);
    for (int64_t word = first_word; word < entry.stop_word; ++word) {
      const uint64_t allowed = ~uint64_t(0) << (word == earliest / 64 ? earliest % 64 : 0);
      if (entry.bits & allowed) return 64 * word + __builtin_ctzll(entry.bits & allowed);
    }
  }
  return -1;
}

// Make `choice` the longest candidate with its `last` that starts from `earliest` on, if any does.
bool BlockFinder::find_best(Choice& choice, int64_t earliest) const {
  int64_t first = next_first(choice.cursor, choice.last, earliest);
  if (first < 0) return false;
  // Of starts at one position, the last is preferred.
  do {
    choice.first = first;
    first = next_first(choice.cursor, choice.last, first + 1);
  } while (first >= 0 && positions_[first] == positions_[choice.first]);
  choice.span = positions_[choice.last] - positions_[choice.first];
  return true;
}

void BlockFinder::choose(int64_t frontier) {
  auto& candidates = state.candidates;
  const auto is_worse = [](const Choice& x, const Choice& y) {
    return std::tie(x.span, x.first, x.last) < std::tie(y.span, y.first, y.last);
  };
  // It holds only the best candidate of each last variant, and the next when that one fails.
  std::priority_queue<Choice, std::vector<Choice>, decltype(is_worse)> queue(is_worse);
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (i && candidates[i].last == candidates[i - 1].last) continue;
    Choice choice{0, 0, candidates[i].last, i};
    if (find_best(choice, state.settled)) queue.push(choice);
  }
  std::map<int64_t, int64_t> chosen;  // from each new block's first variant to its last
  while (!queue.empty()) {
    Choice choice = queue.top();
    queue.pop();
    const auto after = chosen.upper_bound(choice.last);
    const int64_t last_taken = after == chosen.begin() ? -1 : std::prev(after)->second;
    if (last_taken >= choice.first) {
      if (last_taken < choice.last && find_best(choice, last_taken + 1)) queue.push(choice);
    } else if (choice.last >= frontier) {
      // A better candidate may yet overlap it, so the worse ones that it overlaps must wait too.
      frontier = std::min(frontier, choice.first);
    } else {
      chosen[choice.first] = choice.last;
    }
  }
  for (const auto& [first, last] : chosen) state.blocks.push_back({first, last});
  state.settled = frontier;
  const auto is_settled = [frontier](const Candidates& entry) { return entry.last < frontier; };
  candidates.erase(candidates.begin(),
                   std::partition_point(candidates.begin(), candidates.end(), is_settled));
  choose_at_ = 2 * candidates.size() + 64;
}

}  // namespace dscan
