#include "dscan/native/logistic_sums.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace dscan::logistic {
namespace {

// So few samples stay in the first cache, and a product of so many factors up to 2 is finite.
constexpr size_t kChunk = 256;
// Beyond these log odds, weights would become subnormal and slow.
constexpr double kFarthest = 300;

// A vector must be no wider than the registers, or compilers take it apart through memory.
struct TwoLanes {
  typedef double Vector __attribute__((vector_size(16), aligned(8), may_alias));
  typedef uint64_t Bits __attribute__((vector_size(16)));
};
struct FourLanes {
  typedef double Vector __attribute__((vector_size(32), aligned(8), may_alias));
  typedef uint64_t Bits __attribute__((vector_size(32)));
};

template <class Lanes>
class Pass {
 public:
  Pass(const Samples& samples, const Pair& pair)
      : samples_(samples),
        pair_(pair),
        width_(samples.width),
        stride_(padded(width_)),
        products_((width_ + 1) * stride_),
        by_cell_(2 * (kCells + 1) * stride_) {
    std::copy_n(pair.effects, kCells, effects_);
    std::copy_n(pair.kept, kCells, kept_);
  }

  void run(const Sums& out) {
    for (first_ = 0; first_ < samples_.count; first_ += kChunk) {
      size_ = std::min(kChunk, samples_.count - first_);
      find_log_odds();
      find_weights();
      add_covariates();
      add_cells();
    }
    finish(out);
  }

 private:
  using Vector = typename Lanes::Vector;
  using Bits = typename Lanes::Bits;
  static constexpr size_t kLanes = sizeof(Vector) / sizeof(double);

  static const Vector& at(const double* place) { return *reinterpret_cast<const Vector*>(place); }
  static Vector& at(double* place) { return *reinterpret_cast<Vector*>(place); }
  static double total(const Vector& v) {
    double sum = 0;
    for (size_t lane = 0; lane < kLanes; ++lane) sum += v[lane];
    return sum;
  }

  // For x from -kFarthest to 0. libm's would take longer than all the rest.
  static void exponentiate(Vector& x) {
    constexpr double kRounder = 0x1.8p52;
    const Vector rounded = x * 1.4426950408889634 + kRounder, power = rounded - kRounder;
    const Vector rest = x - power * 0x1.62e42ffp-1 + power * 4.2009150726810846e-11;
    const Vector square = rest * rest;
    // The series' even and odd terms apart, so that neither waits for the other.
    Vector even = Vector{} + 1, odd = even;
#pragma GCC unroll 6
    for (int k = 12; k > 0; k -= 2) {
      even = 1 + even * (square * (1.0 / (k * (k - 1))));
      odd = 1 + odd * (square * (1.0 / (k * (k + 1))));
    }
    x = (Vector)((Bits)(even + odd * rest) + ((Bits)rounded << 52));
  }

  // Adds the dot products of two `left` and four `right` columns, which fill the registers.
  static void add_products(const double* const (&left)[2], const double* const (&right)[4],
                           size_t length, double* out, size_t stride) {
    Vector sums[2][4] = {};
    for (size_t i = 0; i < length; i += kLanes) {
      for (int j = 0; j < 2; ++j) {
        for (int k = 0; k < 4; ++k) sums[j][k] += at(left[j] + i) * at(right[k] + i);
      }
    }
    for (int j = 0; j < 2; ++j) {
      for (int k = 0; k < 4; ++k) out[j * stride + k] += total(sums[j][k]);
    }
  }

  const double* column(size_t covariate) const {
    const size_t last = std::min(covariate, width_ - 1);
    return samples_.by_covariate + last * padded(samples_.count) + first_;
  }

  void find_log_odds() {
    for (size_t i = 0; i < size_; ++i) {
      const size_t own = std::min<size_t>(pair_.cells[first_ + i], kCells);
      log_odds_[i] = effects_[own];
      times_[i] = kept_[own];
    }
    for (size_t i = size_; i < padded(size_); ++i) log_odds_[i] = times_[i] = 0;
    for (size_t i = 0; pair_.times && i < size_; ++i) times_[i] *= pair_.times[first_ + i];
    const size_t length = padded(size_), step = padded(samples_.count), width = width_;
    const double *x = column(0), *coefficients = pair_.coefficients;
    for (size_t i = 0; i < length; i += kLanes) {
      Vector sum = at(log_odds_ + i) * at(x + i);
      for (size_t j = 0; j < width; ++j) sum += coefficients[j] * at(x + j * step + i);
      at(log_odds_ + i) = sum;
    }
  }

  // A sample's loss is log(1 + exp(z)), which is max(z, 0) + log(1 + exp(-|z|)).
  void find_weights() {
    const Vector zero = {}, least = zero + pair_.least_weight;
    const size_t length = padded(size_);
    for (size_t i = 0; i < length; i += kLanes) {
      const Vector z = at(log_odds_ + i), below = z > 0 ? -z : z;
      Vector odds = below > -kFarthest ? below : zero - kFarthest;
      exponentiate(odds);
      at(spare_[0] + i) = odds;
    }
    Vector linear = zero, product = zero + 1;
    for (size_t i = 0; i < length; i += kLanes) {
      const Vector z = at(log_odds_ + i), times = at(times_ + i), odds = at(spare_[0] + i);
      const Vector more = 1 / (1 + odds), fewer = odds * more, weight = more * fewer;
      at(residual_ + i) = times * (z > 0 ? more : fewer);
      at(weight_ + i) = times * (weight > least ? weight : least);
      linear += times * (z < 0 ? zero : z);
      product *= 1 + times * odds;
    }
    loss_ += total(linear);
    if (pair_.times) {
      for (size_t i = 0; i < size_; ++i) {
        if (times_[i]) loss_ += times_[i] * std::log1p(spare_[0][i]);
      }
    } else {
      for (size_t lane = 0; lane < kLanes; ++lane) loss_ += std::log(product[lane]);
    }
  }

  // Row j of `products_` is the weighted covariate j + 1, and the last in use is the residual.
  // Column k is covariate k + 1. The first covariate's sums follow from those of the cells.
  void add_covariates() {
    const size_t length = padded(size_);
    for (size_t j = 0; j < width_; j += 2) {
      const double* left[2] = {residual_, residual_};
      for (size_t side = 0; side < 2 && j + side + 1 < width_; ++side) {
        const double* x = column(j + side + 1);
        for (size_t i = 0; i < length; i += kLanes) {
          at(spare_[side] + i) = at(weight_ + i) * at(x + i);
        }
        left[side] = spare_[side];
      }
      for (size_t k = 0; k < std::min(j + 2, width_ - 1); k += 4) {
        add_products(left, {column(k + 1), column(k + 2), column(k + 3), column(k + 4)}, length,
                     &products_[j * stride_ + k], stride_);
      }
    }
  }

  // Neighbours often share a cell, so they take turns at two sets of sums.
  void add_cells() {
    const size_t size = size_, stride = stride_;
    const double* x = samples_.by_sample + first_ * stride;
    const uint8_t* cells = pair_.cells + first_;
    double* by_cell = by_cell_.data();
    for (size_t i = 0; i < size; ++i, x += stride) {
      const size_t slot = 2 * std::min<size_t>(cells[i], kCells) + i % 2;
      const double weight = weight_[i] * x[0];
      cell_residual_[slot] += residual_[i] * x[0];
      double* sums = by_cell + slot * stride;
      for (size_t j = 0; j < stride; j += kLanes) at(sums + j) += weight * at(x + j);
    }
  }

  void finish(const Sums& out) const {
    *out.deviance = 2 * loss_;
    out.score[0] = 0;
    std::fill_n(out.information, width_, 0.0);
    for (size_t c = 0; c < kCells; ++c) {
      out.score[0] += out.cell_score[c] = -(cell_residual_[2 * c] + cell_residual_[2 * c + 1]);
      for (size_t j = 0; j < width_; ++j) {
        const double sum = by_cell_[2 * c * stride_ + j] + by_cell_[(2 * c + 1) * stride_ + j];
        out.information[j] += out.cell_information[c * width_ + j] = sum;
      }
    }
    for (size_t j = 1; j < width_; ++j) {
      out.score[j] = -products_[(width_ - 1) * stride_ + j - 1];
      out.information[j * width_] = out.information[j];
      for (size_t k = 1; k <= j; ++k) {
        out.information[j * width_ + k] = out.information[k * width_ + j] =
            products_[(j - 1) * stride_ + k - 1];
      }
    }
  }

  const Samples& samples_;
  const Pair& pair_;
  const size_t width_, stride_;
  std::vector<double> products_, by_cell_;
  double effects_[kCells + 1] = {}, kept_[kCells + 1] = {};
  double loss_ = 0, cell_residual_[2 * (kCells + 1)] = {};
  // The chunk at hand.
  size_t first_ = 0, size_ = 0;
  alignas(64) double log_odds_[kChunk], times_[kChunk], residual_[kChunk], weight_[kChunk];
  alignas(64) double spare_[2][kChunk];
};

#ifdef __x86_64__
__attribute__((target("avx2,fma"), flatten)) void run_avx2(const Samples& samples, const Pair& pair,
                                                           const Sums& out) {
  Pass<FourLanes>(samples, pair).run(out);
}
#endif

}  // namespace

void add_up(const Samples& samples, const Pair& pair, bool portable, const Sums& out) {
#ifdef __x86_64__
  if (!portable && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return run_avx2(samples, pair, out);
  }
#else
  static_cast<void>(portable);
#endif
  Pass<TwoLanes>(samples, pair).run(out);
}

}  // namespace dscan::logistic
