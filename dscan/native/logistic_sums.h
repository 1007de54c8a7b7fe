// The pass over the samples that each Newton step of stats/logistic.py needs.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dscan::logistic {

constexpr size_t kCells = 9;

// To whole vectors of the widest kind.
constexpr size_t padded(size_t count) { return (count + 3) / 4 * 4; }

// The covariates, of which the first is 1, with their signs changed for cases. So their effects add
// up to the log odds against each sample's own status. Padding is zeros.
struct Samples {
  size_t count, width;
  const double* by_covariate;  // [width, padded(count)]
  const double* by_sample;     // [count, padded(width)]
};

struct Pair {
  const uint8_t* cells;  // of each sample; kCells or more if it has none
  const double* times;   // that each sample counts; null for once
  const double* coefficients;
  const double* effects;  // of each cell
  const bool* kept;       // the cells whose samples count
  double least_weight;
};

struct Sums {
  double* deviance;
  double* score;             // [width]
  double* cell_score;        // [kCells]
  double* information;       // [width, width]
  double* cell_information;  // [kCells, width]
};

// With `portable`, it uses only the instructions that every processor of its kind has.
void add_up(const Samples& samples, const Pair& pair, bool portable, const Sums& out);

}  // namespace dscan::logistic
