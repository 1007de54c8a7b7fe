// Haplotype blocks by the confidence intervals of D', as Gabriel et al. (2002) define them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace dscan {

// Takes a genome's variants in order, and keeps only what later ones can change. Variants are
// known by their offsets. A *candidate* is a run of variants whose pairs would make it a block.
// The longest candidates become blocks first, and no two blocks overlap.
class BlockFinder {
 public:
  // The pairs of each kind among the variants from some variant to the latest.
  struct Tally {
    int64_t recombinant;
    int64_t strong[3];  // by the bars for blocks of two, of up to four, and of more variants
  };
  // Candidates that end at `last`. One starts at 64 * word + k for each bit k of `bits`, and each
  // word from `first_word` up to `stop_word`. So a perfect block takes little room.
  struct Candidates {
    int64_t last;
    int32_t first_word;
    int32_t stop_word;
    uint64_t bits;
  };
  struct Block {
    int64_t first;
    int64_t last;
  };
  struct State {
    int64_t added = 0;                   // the number of variants so far
    int64_t settled = 0;                 // no further block starts before this variant
    std::vector<Tally> tallies;          // of the latest variants, in order
    std::vector<Candidates> candidates;  // by `last`, and then by word
    std::vector<Block> blocks;           // in order
  };

  // `positions` are those of all variants, and must outlive the finder.
  explicit BlockFinder(const int64_t* positions) : positions_(positions) {}

  // Add the next variant, with its `evidence` for each of the `partners` just before it.
  void add(const uint8_t* evidence, int64_t partners);
  // Choose the blocks that are certain, given that no later candidate starts before `frontier`.
  void choose(int64_t frontier);

  State state;

 private:
  struct Choice {
    int64_t span, first, last;
    size_t cursor;  // where in `candidates` the search for `first` has ended
  };
  void store_candidates(int64_t last, int64_t first_word);
  int64_t next_first(size_t& cursor, int64_t last, int64_t earliest) const;
  bool find_best(Choice& choice, int64_t earliest) const;

  const int64_t* positions_;
  std::vector<uint64_t> words_;  // the starts of the candidates that end at the latest variant
  size_t choose_at_ = 0;         // the size of `candidates` at which to choose again
};

}  // namespace dscan
