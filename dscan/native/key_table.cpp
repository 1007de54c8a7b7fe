#include "dscan/native/key_table.h"

#include <algorithm>

namespace dscan {
namespace {

// A large table misses the cache at each key, so those to come are fetched ahead.
constexpr size_t kAhead = 16;

size_t home_of(const KeyTable& table, uint64_t key) {
  return key * 0x9E3779B97F4A7C15 >> (64 - table.bits);
}

// Returns the slot that has this key, or else the free one where it belongs.
uint32_t& slot_of(const KeyTable& table, uint64_t key) {
  size_t at = home_of(table, key);
  while (table.slots[at] < table.rows && table.keys[table.slots[at]] != key)
    at = (at + 1) & ((size_t{1} << table.bits) - 1);
  return table.slots[at];
}

// Fetches the slot of a far key, and the key in the slot of a near one.
void fetch(const KeyTable& table, uint64_t near, uint64_t far) {
  __builtin_prefetch(table.slots + home_of(table, far));
  const uint32_t row = table.slots[home_of(table, near)];
  if (row < table.rows) __builtin_prefetch(table.keys + row);
}

}  // namespace

void KeyTable::fill(uint32_t* next_rows) const {
  std::fill_n(slots, size_t{1} << bits, kNoRow);
  for (size_t row = rows; row--;) {
    if (row >= 2 * kAhead) fetch(*this, keys[row - kAhead], keys[row - 2 * kAhead]);
    next_rows[row] = kNoRow;
    if (!keys[row]) continue;
    uint32_t& slot = slot_of(*this, keys[row]);
    next_rows[row] = slot;
    slot = uint32_t(row);
  }
}

void KeyTable::find(const uint64_t* wanted, size_t count, uint32_t* first_rows) const {
  for (size_t i = 0; i < count; ++i) {
    if (i + 2 * kAhead < count) fetch(*this, wanted[i + kAhead], wanted[i + 2 * kAhead]);
    first_rows[i] = wanted[i] ? slot_of(*this, wanted[i]) : kNoRow;
  }
}

}  // namespace dscan
