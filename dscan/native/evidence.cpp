// The interval comes from the likelihood at 101 values of D'. float32 settles nearly every pair, in
// loops that vectorise, and leaves the close calls to float64. So no processor gives another
// answer.
#include "dscan/native/evidence.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "dscan/native/phase.h"
#include "dscan/native/targets.h"

namespace dscan {
namespace {

constexpr int kPoints = 101, kPadded = 112, kChunk = 256;
// The share of a haplotype that the highest D' would leave none of.
constexpr double kTrace = 1e-10;

template <class To, class From>
DSCAN_ALWAYS_INLINE To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

DSCAN_ALWAYS_INLINE float quick_log(float x) {
  const int32_t bits = same_bits<int32_t>(x), exponent = (bits - 0x3f3504f3) >> 23;
  const float y = same_bits<float>(bits - exponent * (1 << 23)) - 1;
  // A least-squares fit of log(1 + y), since a division would be slower.
  constexpr float kTerms[] = {-0.143527557f, 0.149106384f, -0.165629971f, 0.19962061f,
                              -0.25002134f,  0.333339599f, -0.499999862f};
  float sum = 0.0880807445f;
#pragma GCC unroll 16
  for (const float term : kTerms) sum = sum * y + term;
  return exponent * 0.69314718f + (y + y * y * sum);
}

// Good to a part in ten thousand, from -60 to 60.
DSCAN_ALWAYS_INLINE float quick_exp(float x) {
  const float twos = std::min(std::max(x, -60.0f), 60.0f) * 1.44269504f + 127;
  const int32_t whole = twos + 0.5f;
  const float y = twos - whole;
  return same_bits<float>(whole << 23) *
         (1 + y * (0.693147f + y * (0.240227f + y * (0.0557f + y * 0.00967f))));
}

// Haplotypes 00, 01, 10 and 11 whose phase is certain, and the double heterozygotes.
struct Haplotypes {
  double known[4], doubt, total;
  double a, b;  // the frequencies of each variant's 0

  explicit Haplotypes(const PhaseCounts& p)
      : known{p.neither, p.only_b, p.only_a, p.both},
        doubt(p.double_hets),
        total(known[0] + known[1] + known[2] + known[3] + 2 * doubt),
        a((known[0] + known[1] + doubt) / total),
        b((known[0] + known[2] + doubt) / total) {}

  double log_likelihood(const double (&share)[4]) const {
    double sum = doubt * std::log(share[0] * share[3] + share[1] * share[2]);
    for (int i = 0; i < 4; ++i) sum += known[i] * std::log(share[i]);
    return sum;
  }
};

// The interval's ends are where 5% of the likelihood lies outside. Returns -1 if that would depend
// on errors of `tolerance`, as a share.
template <class T>
DSCAN_ALWAYS_INLINE int judge(const T* likelihood, T tolerance) {
  constexpr int kCuts[] = {0, 52, 71, 72, 82, 89, 97, kPoints};
  T below[8] = {};
#pragma GCC unroll 16
  for (int cut = 1; cut < 8; ++cut) {
    T sums[4] = {};
#pragma GCC unroll 16
    for (int i = kCuts[cut - 1]; i < kCuts[cut]; ++i) sums[i % 4] += likelihood[i];
    below[cut] = below[cut - 1] + (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
  const T tail = T(0.05) * below[7];
  bool is_close = false;
  const auto is_slight = [&](T mass) {
    is_close |= std::abs(mass - tail) < tolerance * tail;
    return mass <= tail;
  };
  // Each end lies one step outside the point at which the tail is passed.
  const int evidence =
      is_slight(below[7] - below[6])
          ? is_slight(below[7] - below[5]) * kRecombinant
          : is_slight(below[4]) * kStrongInTwo | is_slight(below[1]) * kStrongInFew |
                is_slight(below[3]) * kStrongInMany | is_slight(below[2]) * kEndsBlock;
  return is_close ? -1 : evidence;
}

DSCAN_WIDEST uint8_t evidence_of(const PhaseCounts& pair, double cis) {
  Haplotypes h(pair);
  const double total = h.total, a = h.a;
  double b = h.b;
  if (!(a > 0 && a < 1 && b > 0 && b < 1)) return 0;
  const double d = (h.known[0] + cis) / total - a * b;
  if (d < 0) std::swap(h.known[0], h.known[1]), std::swap(h.known[2], h.known[3]), b = 1 - b;
  const double most = std::min(a * (1 - b), b * (1 - a));
  // The shares are these, plus so many steps from D' = 0, or from 1.
  const double base[] = {a * b, a * (1 - b) - most + kTrace, b * (1 - a) - most + kTrace,
                         (1 - a) * (1 - b)},
               step = most / 100;
  const int centre = std::min(100, int(std::abs(d) / step + 0.5));

  float share[4], known[4], inverse[4], rough[kPadded];
  for (int k = 0; k < 4; ++k) share[k] = base[k], known[k] = h.known[k];
  const float doubt = h.doubt, unit = step;
  for (int k = 0; k < 4; ++k) inverse[k] = 1 / (share[k] + unit * (k % 3 ? 100 - centre : centre));
  const float of_doubt = 1 / (1 / (inverse[0] * inverse[3]) + 1 / (inverse[1] * inverse[2]));
  for (int i = 0; i < kPadded; ++i) {
    const float up = unit * i, down = unit * std::abs(100 - i);
    const float s[] = {share[0] + up, share[1] + down, share[2] + down, share[3] + up};
    float sum = doubt * quick_log((s[0] * s[3] + s[1] * s[2]) * of_doubt);
#pragma GCC unroll 16
    for (int k = 0; k < 4; ++k) sum += known[k] * quick_log(s[k] * inverse[k]);
    rough[i] = quick_exp(sum);
  }
  if (const int found = judge<float>(rough, 2e-3 + 1e-6 * total); found >= 0 && total < 2e5)
    return found;

  double exact[kPoints];
  for (int i = 0; i < kPoints; ++i) {
    const double up = step * i, down = step * (100 - i);
    exact[i] = h.log_likelihood({base[0] + up, base[1] + down, base[2] + down, base[3] + up});
  }
  const double peak = *std::max_element(exact, exact + kPoints);
  for (double& one : exact) one = std::exp(one - peak);
  return judge(exact, 0.0);
}

// Marks the pairs whose likelihood has one peak, and is so low at D' = 0.89, of either sign, that
// the twelve points from there on cannot hold 5%.
DSCAN_WIDEST void find_recombinant(const float (&t)[9][kChunk], int32_t (&out)[kChunk]) {
  for (int i = 0; i < kChunk; ++i) {
    const float k0 = 2 * t[0][i] + t[1][i] + t[3][i], k1 = 2 * t[2][i] + t[1][i] + t[5][i];
    const float k2 = 2 * t[6][i] + t[7][i] + t[3][i], k3 = 2 * t[8][i] + t[7][i] + t[5][i];
    const float n = t[4][i], total = k0 + k1 + k2 + k3 + 2 * n, each = 1 / total;
    const float a = (k0 + k1 + n) * each, not_a = (k2 + k3 + n) * each;
    const float b = (k0 + k2 + n) * each, not_b = (k1 + k3 + n) * each;
    const float e[] = {a * b, a * not_b, not_a * b, not_a * not_b};
    const auto at = [&](float d) __attribute__((always_inline)) {
      const float s[] = {e[0] + d, e[1] - d, e[2] - d, e[3] + d};
      return k0 * quick_log(s[0]) + k1 * quick_log(s[1]) + k2 * quick_log(s[2]) +
             k3 * quick_log(s[3]) + n * quick_log(s[0] * s[3] + s[1] * s[2]);
    };
    const float high = 0.89f * std::min(e[1], e[2]), low = -0.89f * std::min(e[0], e[3]);
    // Twice the D of half the double heterozygotes in either phase is the genotypes' covariance.
    const float guess = std::min(std::max(2 * ((k0 + n / 2) * each - e[0]), low), high);
    const float gap = at(guess) - std::max(at(high), at(low));
    // The slope of the cubic in phase.cpp is 6 x^2 + 2 p x + q.
    const float p = k3 + k0 - k2 - k1 - 3 * n, q = (k2 + n) * (k1 + n) + k3 * k0 - n * (k3 + k0);
    const float lowest = std::min(std::max(-p / 6, 0.0f), n);
    const bool is_rising = (6 * lowest + 2 * p) * lowest + q > 0;
    // It also has one root if it bends only one way, and none at that end.
    const bool has_one_peak =
        is_rising | ((p >= 0) & (k0 * k3 > 0)) | ((-p >= 6 * n) & (k1 * k2 > 0));
    // The guess lies between two points, each of which is a little lower.
    out[i] = has_one_peak & (low < 0) & (gap > 5.5f + 0.05f * gap + 4e-6f * total);
  }
}

}  // namespace

void find_evidence(const int32_t* counts, size_t pairs, uint8_t* out) {
  float tables[9][kChunk] = {};
  int32_t is_recombinant[kChunk];
  PhaseCounts undecided[kChunk];
  double cis[kChunk];
  for (size_t first = 0; first < pairs; first += kChunk, counts += 9 * kChunk, out += kChunk) {
    const int count = std::min<size_t>(kChunk, pairs - first);
    for (int i = 0; i < count; ++i) {
      for (int cell = 0; cell < 9; ++cell) tables[cell][i] = counts[9 * i + cell];
    }
    find_recombinant(tables, is_recombinant);
    int waiting = 0;
    for (int i = 0; i < count; ++i) {
      if (!is_recombinant[i]) undecided[waiting++] = PhaseCounts(counts + 9 * i);
    }
    estimate_cis(undecided, waiting, Precision::kRough, cis);
    for (int i = 0, next = 0; i < count; ++i) {
      out[i] = is_recombinant[i] ? uint8_t{kRecombinant} : evidence_of(undecided[next], cis[next]);
      next += !is_recombinant[i];
    }
  }
}

}  // namespace dscan
