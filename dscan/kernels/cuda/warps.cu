// The engines in which each warp counts for itself: on its tensor core, or with __popc.
//
// A thread block takes a patch of one tile, and steps through the samples 256 at a time. Each
// thread keeps every count of its own few pairs in registers, so it can screen them alone.
//
// For a screen with a bound, the rows of a block are in order of frequency. A tile without a mask
// is cut into patches of rows, most of which the bound rules out. A tile with one is cut into
// patches of places, as the block was given, since only there does a mask rule out whole patches.
//
// engines.py defines DSCAN_TENSOR, for the tensor cores, and the shape of a patch.
#include "dscan/kernels/cuda/ptx.cuh"
#include "dscan/kernels/cuda/tile.cuh"

namespace dscan {

constexpr bool kTensor = DSCAN_TENSOR;
constexpr int kThreads = 256, kRun = DSCAN_RUN, kStages = 3;
constexpr int kPatchA = DSCAN_PATCH_A, kPatchB = DSCAN_PATCH_B, kVariants = kPatchA + kPatchB;
constexpr int kWarpsA = DSCAN_WARPS_A, kWarpsB = kThreads / 32 / kWarpsA;
// A warp's share of the patch, in fragments of 16 by 8 pairs.
constexpr int M = kPatchA / kWarpsA / 16, N = kPatchB / kWarpsB / 8;
static_assert(M * 16 * kWarpsA == kPatchA && N * 8 * kWarpsB == kPatchB, "warps fill the patch");

struct Shared {
  uint4 bits[kStages][kPlanes][2 * kVariants];  // The variants of a, and then those of b.
  int totals[kVariants][G][L];
  int places[kVariants];
  alignas(Screen) unsigned char screen[sizeof(Screen)];
};

// [fragment row][fragment column][plane of a][plane of b][pair], with pairs as mma_and_popc has.
using Products = int[M][N][kPlanes][kPlanes][4];

// Feeds the stages. Two neighbouring threads copy the 32 bytes of a variant.
class Loader {
 public:
  DSCAN_INLINE Loader(Shared& shared, const Tile& tile, int first_a, int first_b, int steps)
      : shared_(shared), steps_left_(steps) {
    DSCAN_UNROLL
    for (int round = 0; round < kRounds; ++round) {
      const int piece = round * kThreads + threadIdx.x;
      const bool is_a = piece < 2 * kPatchA, is_idle = piece >= 2 * kVariants;
      const Side& side = is_a ? tile.a : tile.b;
      const int index = is_idle ? 0 : (is_a ? first_a : first_b - kPatchA) + piece / 2;
      const int planes = static_cast<int>(side.planes);
      from_[round] = side.bits + piece_of(tile.row(side, index), piece % 2, planes);
      stride_[round] = step_pieces(static_cast<int>(side.padded), planes);
      planes_[round] = is_idle ? 0 : planes;
      // A block without missing calls has no plane for them.
      for (int stage = 0; kMissing && planes_[round] == P && stage < kStages; ++stage) {
        shared.bits[stage][kPlanes - 1][piece] = uint4{0, 0, 0, 0};
      }
    }
  }

  DSCAN_INLINE void start_next(int stage) {
    if (steps_left_-- > 0) {
      DSCAN_UNROLL
      for (int round = 0; round < kRounds; ++round) {
        DSCAN_UNROLL
        for (int plane = 0; plane < kPlanes; ++plane) {
          if (plane >= planes_[round]) continue;
          start_copy(&shared_.bits[stage][plane][round * kThreads + threadIdx.x],
                     from_[round] + plane * kPlanePieces);
        }
        from_[round] += stride_[round];
      }
    }
    // Even an empty group, so that the wait for a stage always counts back by the same number.
    end_copy_group();
  }

 private:
  static constexpr int kRounds = (2 * kVariants + kThreads - 1) / kThreads;
  Shared& shared_;
  int steps_left_;
  const uint4* from_[kRounds];
  int stride_[kRounds], planes_[kRounds];
};

// Where a thread's pairs lie in the patch.
struct Place {
  int g, t, warp_a, warp_b;

  DSCAN_INLINE Place()
      : g(threadIdx.x % 32 / 4),
        t(threadIdx.x % 4),
        warp_a(threadIdx.x / 32 % kWarpsA * M * 16),
        warp_b(threadIdx.x / 32 / kWarpsA * N * 8) {}

  DSCAN_INLINE int a(int m, int half) const { return warp_a + 16 * m + 8 * half + g; }
  DSCAN_INLINE int b(int n, int odd) const { return warp_b + 8 * n + 2 * t + odd; }
};

using Stage = uint4[kPlanes][2 * kVariants];

DSCAN_INLINE uint2 quarter(const Stage& stage, int plane, int variant, int which) {
  return reinterpret_cast<const uint2*>(stage[plane])[4 * variant + which];
}

// Each load is of 256 consecutive bytes over the warp, which no two banks share.
DSCAN_INLINE void count_on_tensor_cores(const Stage& stage, const Place& at, Products& products) {
  uint2 columns[N][kPlanes];
  DSCAN_UNROLL
  for (int i = 0; i < N * kPlanes; ++i) {
    const int n = i / kPlanes, q = i % kPlanes;
    columns[n][q] = quarter(stage, q, kPatchA + at.warp_b + 8 * n + at.g, at.t);
  }
  DSCAN_UNROLL
  for (int i = 0; i < M * kPlanes; ++i) {
    const int m = i / kPlanes, p = i % kPlanes;
    const uint2 row = quarter(stage, p, at.a(m, 0), at.t);
    const uint2 row8 = quarter(stage, p, at.a(m, 1), at.t);
    DSCAN_UNROLL
    for (int j = 0; j < N * kPlanes; ++j) {
      const int n = j / kPlanes, q = j % kPlanes;
      mma_and_popc(products[m][n][p][q], row, row8, columns[n][q]);
    }
  }
}

DSCAN_INLINE void count_with_popc(const Stage& stage, const Place& at, Products& products) {
#pragma unroll 1
  for (int which = 0; which < 4; ++which) {
    uint2 columns[N][kPlanes][2];
    DSCAN_UNROLL
    for (int i = 0; i < N * kPlanes * 2; ++i) {
      const int n = i / 2 / kPlanes, q = i / 2 % kPlanes, odd = i % 2;
      columns[n][q][odd] = quarter(stage, q, kPatchA + at.b(n, odd), which);
    }
    DSCAN_UNROLL
    for (int i = 0; i < M * kPlanes * 2; ++i) {
      const int m = i / 2 / kPlanes, p = i / 2 % kPlanes, half = i % 2;
      const uint2 row = quarter(stage, p, at.a(m, half), which);
      DSCAN_UNROLL
      for (int j = 0; j < N * kPlanes * 2; ++j) {
        const int n = j / 2 / kPlanes, q = j / 2 % kPlanes, odd = j % 2;
        const uint2 column = columns[n][q][odd];
        products[m][n][p][q][2 * half + odd] += __popc(row.x & column.x) + __popc(row.y & column.y);
      }
    }
  }
}

// Only where the weight changes are the running counts multiplied, by that change. The sums are
// unsigned, since they may wrap on the way.
DSCAN_INLINE void weigh(const TraitFacts* facts, int step, int steps, const Products& counts,
                        Products& sums) {
  const int* weights = reinterpret_cast<const int*>(facts + 1);
  const unsigned fall = weights[step] - (step + 1 < steps ? weights[step + 1] : 0);
  if (!fall) return;
  DSCAN_UNROLL
  for (int i = 0; i < M * N * kPlanes * kPlanes; ++i) {
    const int m = i / (N * kPlanes * kPlanes), n = i / (kPlanes * kPlanes) % N,
              p = i / kPlanes % kPlanes, q = i % kPlanes;
    DSCAN_UNROLL
    for (int pair = 0; pair < 4; ++pair) {
      sums[m][n][p][q][pair] =
          static_cast<int>(sums[m][n][p][q][pair] + fall * counts[m][n][p][q][pair]);
    }
  }
}

// Whether the bound allows a hit between the two runs of a patch that fall to this thread.
template <class Bounded>
DSCAN_INLINE bool may_reach(const Tile& tile, int first_a, int first_b, double threshold,
                            int samples) {
  if constexpr (Bounded::kBounded) {
    constexpr int kAcross = kPatchB / kRun, kPairs = kPatchA / kRun * kAcross;
    static_assert(kPatchA % kRun == 0 && kPatchB % kRun == 0 && kPairs <= kThreads, "runs fit");
    const int a = first_a + threadIdx.x / kAcross * kRun,
              b = first_b + threadIdx.x % kAcross * kRun;
    return threadIdx.x < kPairs && a < tile.a.stop && b < tile.b.stop &&
           Bounded(threshold, samples).may_reach(tile.a.runs[a / kRun], tile.b.runs[b / kRun]);
  } else {
    return first_a < tile.a.stop;
  }
}

}  // namespace dscan

extern "C" __global__ void __launch_bounds__(dscan::kThreads, 1)
    scan(dscan::Plan* plan, int* candidates, unsigned capacity, int first_steps, int steps,
         int first_size, int last_size, double threshold) {
  using namespace dscan;
  __shared__ Shared shared;

  const Tile& tile = plan->own_tile();
  const int across = (static_cast<int>(tile.b.stop - tile.b.first) + kPatchB - 1) / kPatchB;
  const int first_a = static_cast<int>(tile.a.first) + blockIdx.x / across * kPatchA;
  const int first_b = static_cast<int>(tile.b.first) + blockIdx.x % across * kPatchB;
  const int my_a = first_a + threadIdx.x % kPatchA;
  const int samples = first_size + (G - 1) * last_size;
  const bool is_needed = tile.has_mask
                             ? plan->wants(tile, my_a, first_b, first_b + kPatchB)
                             : may_reach<Screen>(tile, first_a, first_b, threshold, samples);
  if (!__syncthreads_or(is_needed)) return;

  Loader loader(shared, tile, first_a, first_b, steps);
  DSCAN_UNROLL
  for (int stage = 0; stage < kStages - 1; ++stage) loader.start_next(stage);
  for (int i = threadIdx.x; i < kVariants; i += kThreads) {
    const Side& side = i < kPatchA ? tile.a : tile.b;
    const int index = (i < kPatchA ? first_a : first_b - kPatchA) + i;
    const int* totals = side.totals + tile.row(side, index) * G * L;
    DSCAN_UNROLL
    for (int c = 0; c < G * L; ++c) shared.totals[i][c / L][c % L] = totals[c];
    shared.places[i] = tile.place(side, index);
  }
  // One thread makes the screen, since most cards are slow at its float64 square roots.
  Screen& made = *reinterpret_cast<Screen*>(shared.screen);
  if (threadIdx.x == 0) made = make_screen<Screen>(threshold, samples, tile.a.facts);

  const Place at;
  // At the ragged edge of a tile, some warps only help to load.
  const bool has_pairs = first_a + at.warp_a < tile.a.stop && first_b + at.warp_b < tile.b.stop;
  Products products[G] = {};
  int step = 0, stage = 0;
  DSCAN_UNROLL
  for (int g = 0; g < G - kIsWeighted<Screen>; ++g) {
#pragma unroll 1
    for (; step < (g + 1 < G ? first_steps : steps); ++step) {
      wait_for_copies<kStages - 2>();
      // Now this stage is whole, and no thread is still reading the one before it.
      __syncthreads();
      loader.start_next(stage == 0 ? kStages - 1 : stage - 1);
      if (has_pairs && kTensor) {
        count_on_tensor_cores(shared.bits[stage], at, products[g]);
      } else if (has_pairs) {
        count_with_popc(shared.bits[stage], at, products[g]);
      }
      if constexpr (kIsWeighted<Screen>)
        weigh(tile.a.facts, step, steps, products[0], products[G - 1]);
      stage = stage + 1 == kStages ? 0 : stage + 1;
    }
  }

  if (!has_pairs) return;
  // A large screen stays in shared memory, since the counts fill the registers.
  const Screen& screen = made;
  if constexpr (kIsWeighted<Screen>) last_size = tile.a.facts->total;
  DSCAN_UNROLL
  for (int i = 0; i < M * N * 4; ++i) {
    const int m = i / 4 / N, n = i / 4 % N, pair = i % 4;
    const int a = at.a(m, pair / 2), b = at.b(n, pair % 2);
    int table[G][L][L];
    float cells[G][L][L], sizes[G];
    DSCAN_UNROLL
    for (int g = 0; g < G; ++g) {
      const auto product = [&](int p, int q) { return products[g][m][n][p][q][pair]; };
      sizes[g] = make_table(product, shared.totals[a][g], shared.totals[kPatchA + b][g],
                            g ? last_size : first_size, table[g]);
      DSCAN_UNROLL
      for (int c = 0; c < L * L; ++c) cells[g][c / L][c % L] = table[g][c / L][c % L];
    }
    if (screen(cells, sizes) < 0) continue;
    if (!plan->wants(tile, first_a + a, first_b + b, first_b + b + 1)) continue;
    plan->add(candidates, capacity, shared.places[a], shared.places[kPatchA + b], table);
  }
}
