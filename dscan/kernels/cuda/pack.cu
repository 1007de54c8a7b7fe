// Turns the store's planes into an operand: picks the samples, splits the groups, and counts.
//
// `count` and `pack` take the planes of genotypes/calls.py as rows of `words` words. A null plane
// has no bit set.
#include "dscan/kernels/cuda/layout.cuh"

namespace dscan {

// What an operand takes from a sample. packing.py's CallPart has the same numbers.
enum Part { kGenotype, kFirstHaplotype, kSecondHaplotype, kOnlyHaplotype };

struct Planes {
  const unsigned *het, *hom_alt, *missing, *haploid, *alt_first;
};

// The calls of 32 samples: those at level 1, those at level 2, and those without a call.
struct Levels {
  unsigned one, two, missing;
};

DSCAN_INLINE unsigned word_of(const unsigned* plane, long long at) { return plane ? plane[at] : 0; }

// packing.py says why a call of the other ploidy is missing.
DSCAN_INLINE Levels levels_at(const Planes& planes, long long at, int part) {
  const unsigned het = word_of(planes.het, at), hom_alt = word_of(planes.hom_alt, at);
  const unsigned missing = word_of(planes.missing, at);
  if (part == kGenotype) return {het, hom_alt, missing};
  const unsigned haploid = word_of(planes.haploid, at), first = word_of(planes.alt_first, at);
  if (part == kOnlyHaplotype) return {hom_alt & haploid, 0, ~haploid};
  const unsigned own = part == kFirstHaplotype ? first : het ^ first;
  return {(hom_alt & ~haploid) | own, 0, missing | haploid};
}

DSCAN_INLINE int warp_sum(int value) {
  DSCAN_UNROLL
  for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  return value;
}

}  // namespace dscan

// A warp counts a variant. Each row of `masks` is a Part, and then `words` words that mark its
// samples. `counts` is [variant][mask][the three Levels].
extern "C" __global__ void __launch_bounds__(256)
    count(const unsigned* het, const unsigned* hom_alt, const unsigned* missing,
          const unsigned* haploid, const unsigned* alt_first, int words, int variants,
          const unsigned* masks, int mask_count, int* counts) {
  using namespace dscan;
  const Planes planes{het, hom_alt, missing, haploid, alt_first};
  const int variant = blockIdx.x * 8 + threadIdx.x / 32, lane = threadIdx.x % 32;
  if (variant >= variants) return;
  for (int m = 0; m < mask_count; ++m, masks += 1 + words) {
    int one = 0, two = 0, gone = 0;
    for (int word = lane; word < words; word += 32) {
      const Levels at = levels_at(planes, static_cast<long long>(variant) * words + word, masks[0]);
      const unsigned mask = masks[1 + word];
      one += __popc(at.one & mask), two += __popc(at.two & mask), gone += __popc(at.missing & mask);
    }
    one = warp_sum(one), two = warp_sum(two), gone = warp_sum(gone);
    int* out = counts + 3 * (variant * mask_count + m);
    if (lane == 0) out[0] = one, out[1] = two, out[2] = gone;
  }
}

// A thread block writes one step of 32 rows, and a thread one word of each plane. `order` has
// 4 x sample + Part for each bit of a row, and `variants` the variant of each row. Both have -1
// for padding.
extern "C" __global__ void __launch_bounds__(256)
    pack(const unsigned* het, const unsigned* hom_alt, const unsigned* missing,
         const unsigned* haploid, const unsigned* alt_first, int words, const int* variants,
         int padded_rows, const int* order, int levels, int plane_count, unsigned* bits) {
  using namespace dscan;
  const Planes planes{het, hom_alt, missing, haploid, alt_first};
  const int step = blockIdx.x / (padded_rows / 32), half = threadIdx.x / 32 % 2;
  const int row = blockIdx.x % (padded_rows / 32) * 32 + threadIdx.x / 64 * 8 + threadIdx.x / 4 % 8;
  const int variant = variants[row];
  order += 256 * step + 128 * half + 32 * (threadIdx.x % 4);
  Levels own{}, source{};
  for (int bit = 0, held = -1; bit < 32 && variant >= 0 && order[bit] >= 0; ++bit) {
    const int sample = order[bit] / 4, part = order[bit] % 4;
    if (held != sample / 32 * 4 + part) {
      held = sample / 32 * 4 + part;
      source = levels_at(planes, static_cast<long long>(variant) * words + sample / 32, part);
    }
    own.one |= (source.one >> sample % 32 & 1) << bit;
    own.two |= (source.two >> sample % 32 & 1) << bit;
    own.missing |= (source.missing >> sample % 32 & 1) << bit;
  }
  const long long piece = static_cast<long long>(step) * step_pieces(padded_rows, plane_count) +
                          piece_of(row, half, plane_count);
  unsigned* out = bits + 4 * piece + threadIdx.x % 4;
  out[0] = own.one;
  if (levels == 3) out[4 * kPlanePieces] = own.two;
  if (plane_count == levels) out[4 * kPlanePieces * (levels - 1)] = own.missing;
}

// A thread adds up the weights of one plane of a row that `pack` has written. `weights` has one for
// each step, and `totals` is [row][samples, then weights][the three Levels].
extern "C" __global__ void __launch_bounds__(256)
    weigh(const unsigned* bits, int padded_rows, int plane_count, const int* weights, int steps,
          int* totals) {
  using namespace dscan;
  const int thread = blockIdx.x * 256 + threadIdx.x, row = thread % padded_rows,
            plane = thread / padded_rows;
  if (plane >= plane_count) return;
  unsigned total = 0;
  for (int step = 0; step < steps; ++step, bits += 4 * step_pieces(padded_rows, plane_count)) {
    for (int word = 0; word < 8; ++word) {
      const int piece = piece_of(row, word / 4, plane_count) + plane * kPlanePieces;
      total += static_cast<unsigned>(weights[step]) * __popc(bits[4 * piece + word % 4]);
    }
  }
  totals[6 * row + 3 + plane] = static_cast<int>(total);
}
