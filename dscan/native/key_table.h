// A hash table from 64-bit keys to the rows that have them. The key 0 stands for none.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dscan {

constexpr uint32_t kNoRow = UINT32_MAX;

// Each slot has the first row of one key, or kNoRow. There are 2^bits slots, more than rows.
struct KeyTable {
  const uint64_t* keys;
  size_t rows;
  uint32_t* slots;
  int bits;

  // Fills the slots, and gives each row the next one that has its key, or kNoRow.
  void fill(uint32_t* next_rows) const;
  // Gives each of the `wanted` keys its first row, or kNoRow.
  void find(const uint64_t* wanted, size_t count, uint32_t* first_rows) const;
};

}  // namespace dscan
