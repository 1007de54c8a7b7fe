// Counts and screens case/control pairs on Hopper's 1-bit warpgroup instruction.
//
// A thread block takes 64 variants of a, and a strip of patches along b. One thread feeds a ring of
// slots in shared memory by bulk copies, a step of 256 samples to a slot. Two warpgroups count,
// each for half of a patch, and the second starts late, so that one screens while the other counts.
//
// Cases come first. Up to 65,535 samples their counts are then multiplied by 0x10001, and the
// controls are added on top: a register has the cases in its high half, and everyone in its low.
// With DSCAN_WIDE, for more samples, the cases' counts wait in shared memory instead.
#include "dscan/kernels/cuda/hopper.cuh"
#include "dscan/kernels/cuda/tile.cuh"

namespace dscan {

static_assert(G == 2 && L == 3, "only the case/control screens");
constexpr bool kWide = DSCAN_WIDE;

// engines.py lays out shared memory by the same figures.
constexpr int kPatchA = 64, kOwnB = kMissing ? 32 : 64, kPatchB = 2 * kOwnB;
constexpr int kCounters = 256, kMostSlots = 32, kMostPatches = 64;
constexpr int kRowBytes = 32 * kPlanes, kABytes = kPatchA * kRowBytes,
              kBBytes = kPatchB * kRowBytes;
// A thread's pair i is a + 8 (i / 2 % 2) with b + 8 (i / 4) + i % 2.
constexpr int kPairs = kOwnB / 2, kCounts = kPlanes * kPairs;
using Counts = unsigned[kPlanes][kCounts];
// Pairs that are screened with no branch between them, so that their instructions interleave.
constexpr int kAtOnce = kWide ? 1 : 2;
// A pair's table for each group; or, with both in the halves of a count, only the first.
using Tables = unsigned[2][3][3];

// It is followed by the cases' counts if kWide, by the slots of b, and by those of a.
struct alignas(128) Shared {
  unsigned long long full[kMostSlots], empty[kMostSlots];
  bool is_wanted[kMostPatches];
  float cutoff;
};
static_assert(sizeof(Shared) == 640, "as in engines.py");

// If `holds_a`, every step of a has a place of its own, and is fetched only for the first patch.
// There are at most as many slots as steps, so a warpgroup is never a whole patch ahead.
struct Ring {
  unsigned full, empty, slots_a, slots_b;
  int slots, holds_a;
  int slot = 0;
  unsigned lap = 0;

  DSCAN_INLINE unsigned a(int step) const { return slots_a + (holds_a ? step : slot) * kABytes; }
  DSCAN_INLINE unsigned b() const { return slots_b + slot * kBBytes; }
  DSCAN_INLINE void advance() {
    if (++slot == slots) slot = 0, lap ^= 1;
  }
};

// Fetches a patch's rows of one side, step after step.
template <int kRows>
class Fetcher {
 public:
  DSCAN_INLINE Fetcher(const Side& side, int first)
      : planes_(static_cast<int>(side.planes)),
        stride_(step_pieces(static_cast<int>(side.padded), planes_)),
        from_(side.bits + piece_of(first, 0, planes_)) {}

  DSCAN_INLINE void fetch(unsigned to, const Plan& plan, unsigned barrier) {
    constexpr int kPlaneBytes = 16 * kPlanePieces;
    if (!kMissing || planes_ == kPlanes) {
      bulk_copy(to, from_, kRows * kRowBytes, barrier);
    } else {
      // A block without missing calls has no plane for them. Few studies have both kinds.
#pragma unroll 1
      for (int eighth = 0; eighth < kRows / 8; ++eighth, to += 8 * kRowBytes) {
        bulk_copy(to, from_ + eighth * P * kPlanePieces, P * kPlaneBytes, barrier);
        bulk_copy(to + P * kPlaneBytes, plan.zeros, kPlaneBytes, barrier);
      }
    }
    from_ += stride_;
  }

 private:
  int planes_, stride_;
  const uint4* from_;
};

DSCAN_INLINE void pin(Counts& counts) {
  DSCAN_UNROLL
  for (int i = 0; i < kPlanes * kCounts; ++i) pin(counts[i / kCounts][i % kCounts]);
}

// Adds the steps from `first` to before `stop`.
DSCAN_INLINE void count_steps(Ring& ring, int group, int first, int stop, int lead,
                              Counts& counts) {
  const bool speaks_for_warp = threadIdx.x % 32 == 0;
  int before = 0;
  pin(counts);
#pragma unroll 1
  for (int step = first; step < stop; ++step, ring.advance()) {
    const unsigned a = ring.a(step), b = ring.b() + group * kOwnB * kRowBytes;
    barrier_wait(ring.full + 8 * ring.slot, ring.lap);
    begin_products();
    // One plane of a, against all planes of b.
    DSCAN_UNROLL
    for (int p = 0; p < kPlanes; ++p) {
      multiply(counts[p], matrix_at(a + 256 * p, 256 * kPlanes), matrix_at(b, 256));
    }
    end_products();
    wait_for_products<1>();
    if (step > first && speaks_for_warp) barrier_arrive(ring.empty + 8 * before);
    before = ring.slot;
    if (group == 0 && step + 1 == lead) signal_other_group();
  }
  wait_for_products<0>();
  pin(counts);
  if (speaks_for_warp) barrier_arrive(ring.empty + 8 * before);
}

// A half of a count, plus `added`. The count is set into the digits of 2^23, which is far quicker
// than a conversion.
DSCAN_INLINE float cases_of(unsigned count, float added = 0) {
  return __uint_as_float(__byte_perm(count, 0x4B000000, 0x7632)) - (8388608.0f - added);
}
DSCAN_INLINE float all_of(unsigned count, float added = 0) {
  return __uint_as_float(__byte_perm(count, 0x4B000000, 0x7610)) - (8388608.0f - added);
}

// Whether a table of counts with two halves may be a hit.
template <class AnyScreen>
DSCAN_INLINE bool passes(const AnyScreen& screen, const unsigned (&table)[3][3], unsigned total) {
  float cells[2][3][3];
  DSCAN_UNROLL
  for (int i = 0; i < 9; ++i) {
    cells[0][i / 3][i % 3] = cases_of(table[i / 3][i % 3]);
    cells[1][i / 3][i % 3] = all_of(table[i / 3][i % 3]) - cells[0][i / 3][i % 3];
  }
  const float sizes[2] = {cases_of(total), all_of(total) - cases_of(total)};
  return !(screen(cells, sizes) < 0);
}

// With c cases among t in a cell, C among T in all, and f = C / T, pseudocounts included:
// chi8 f (1 - f) = sum((c - f t)^2 / t). The true f makes that sum least, so an error in f loses no
// hit, and with the difference rounded only once the sum is within a dozen roundings.
DSCAN_INLINE bool passes(const Chi8Screen<false>& screen, const unsigned (&table)[3][3],
                         unsigned total) {
  const float C = cases_of(total, 9), T = all_of(total, 18), f = __fdividef(C, T);
  float sum = 0;
  DSCAN_UNROLL
  for (int i = 0; i < 3; ++i) {
    float square[3], t[3];
    DSCAN_UNROLL
    for (int j = 0; j < 3; ++j) {
      t[j] = all_of(table[i][j], 2);
      const float difference = fmaf(-f, t[j], cases_of(table[i][j], 1));
      square[j] = difference * difference;
    }
    const float both = t[0] * t[1];
    sum += __fdividef((square[0] * t[1] + square[1] * t[0]) * t[2] + square[2] * both, both * t[2]);
  }
  return sum * T >= screen.cutoff * f * (T - C);
}

// A thread's pairs of one patch, once they are counted.
struct Pairs {
  const Counts& counts;
  const unsigned* cases;  // If kWide: as `counts`, but kCounters apart.
  const int *totals_a, *totals_b;
  unsigned sizes[2];

  // The count of group g if kWide. Otherwise both groups' counts, in its halves.
  DSCAN_INLINE unsigned table(int i, int g, unsigned (&out)[3][3]) const {
    const auto of_group = [&](unsigned first, unsigned second) {
      return kWide ? (g ? second : first) : first * 0x10001 + second;
    };
    const int *of_a = totals_a + i / 2 % 2 * 8 * G * L,
              *of_b = totals_b + (i / 4 * 8 + i % 2) * G * L;
    unsigned a[3], b[3];
    DSCAN_UNROLL
    for (int p = 0; p < 3; ++p) {
      a[p] = of_group(__ldg(of_a + p), __ldg(of_a + L + p));
      b[p] = of_group(__ldg(of_b + p), __ldg(of_b + L + p));
    }
    const auto product = [&](int p, int q) {
      const int at = 4 * (kPlanes * (i / 4) + q) + i % 4;
      return kWide && g == 0 ? cases[(p * kCounts + at) * kCounters] : counts[p][at];
    };
    return make_table(product, a, b, of_group(sizes[0], sizes[1]), out);
  }

  // Whether pair i may be a hit.
  DSCAN_INLINE bool screen(int i, const Screen& screen, Tables& tables) const {
    if constexpr (kWide) {
      float cells[2][3][3], totals[2];
      DSCAN_UNROLL
      for (int g = 0; g < 2; ++g) {
        totals[g] = table(i, g, tables[g]);
        DSCAN_UNROLL
        for (int c = 0; c < 9; ++c) cells[g][c / 3][c % 3] = tables[g][c / 3][c % 3];
      }
      return !(screen(cells, totals) < 0);
    } else {
      const unsigned total = table(i, 0, tables[0]);
      return passes(screen, tables[0], total);
    }
  }
};

DSCAN_INLINE void split_halves(Tables& tables) {
  DSCAN_UNROLL
  for (int c = 0; c < 9; ++c) {
    const unsigned both = tables[0][c / 3][c % 3];
    tables[0][c / 3][c % 3] = both >> 16;
    tables[1][c / 3][c % 3] = (both & 0xFFFF) - (both >> 16);
  }
}

}  // namespace dscan

// A thread block's strip has `patches` patches. The second warpgroup starts each `lead` steps late.
extern "C" __global__ void __launch_bounds__(384, 1)
    scan(dscan::Plan* plan, int* candidates, unsigned capacity, int case_steps, int steps,
         int cases, int controls, double threshold, int patches, int slots, int holds_a, int lead) {
  using namespace dscan;
  extern __shared__ __align__(128) char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  unsigned* const case_counts = reinterpret_cast<unsigned*>(memory + sizeof(Shared)) + threadIdx.x;

  const Tile& tile = plan->own_tile();
  const int width = patches * kPatchB;
  const int across = (static_cast<int>(tile.b.stop - tile.b.first) + width - 1) / width;
  const int first_a = static_cast<int>(tile.a.first) + blockIdx.x / across * kPatchA;
  const int strip_b = static_cast<int>(tile.b.first) + blockIdx.x % across * width;
  bool is_wanted = false;
  if (threadIdx.x < patches) {
    const int first_b = strip_b + threadIdx.x * kPatchB;
    for (int a = 0; a < (tile.has_mask ? kPatchA : 1) && !is_wanted; ++a) {
      is_wanted = plan->wants(tile, first_a + a, first_b, first_b + kPatchB);
    }
    shared.is_wanted[threadIdx.x] = is_wanted;
  }
  const unsigned slots_b =
      shared_address(memory) + sizeof(Shared) + kWide * sizeof(Counts) * kCounters;
  Ring ring{shared_address(shared.full),
            shared_address(shared.empty),
            slots_b + slots * kBBytes,
            slots_b,
            slots,
            holds_a};
  if (threadIdx.x < slots) {
    barrier_init(ring.full + 8 * threadIdx.x, 1);
    barrier_init(ring.empty + 8 * threadIdx.x, kCounters / 32);
    fence_for_copies();
  }
  if (threadIdx.x == kCounters) shared.cutoff = Screen(threshold, cases + controls).cutoff;
  if (!__syncthreads_or(is_wanted)) return;

  // The shuffle tells the compiler that a whole warp has the same value.
  const int group = __shfl_sync(~0u, threadIdx.x / 128, 0);
  if (group == 2) {
    shrink_registers<40>();
    if (threadIdx.x != kCounters) return;
    bool needs_a = true;
    for (int patch = 0; patch < patches; ++patch) {
      if (!shared.is_wanted[patch]) continue;
      Fetcher<kPatchA> a(tile.a, first_a);
      Fetcher<kPatchB> b(tile.b, strip_b + patch * kPatchB);
#pragma unroll 1
      for (int step = 0; step < steps; ++step, ring.advance()) {
        const unsigned barrier = ring.full + 8 * ring.slot;
        barrier_wait(ring.empty + 8 * ring.slot, ring.lap ^ 1);
        barrier_expect(barrier, kBBytes + needs_a * kABytes);
        b.fetch(ring.b(), *plan, barrier);
        if (needs_a) a.fetch(ring.a(step), *plan, barrier);
      }
      needs_a = !holds_a;
    }
    return;
  }

  grow_registers<232>();
  Screen screen(0, 0);
  screen.cutoff = shared.cutoff;
  const int lane = threadIdx.x % 32, a = first_a + threadIdx.x % 128 / 32 * 16 + lane / 4;
  const int *totals_a = tile.a.totals + a * G * L, *totals_b = tile.b.totals;
#pragma unroll 1
  for (int patch = 0; patch < patches; ++patch) {
    if (!__shfl_sync(~0u, static_cast<int>(shared.is_wanted[patch]), 0)) continue;
    const int own_b = strip_b + patch * kPatchB + group * kOwnB, b = own_b + lane % 4 * 2;
    prefetch(totals_b + (own_b + lane * (kOwnB / 32)) * G * L);
    if (lead && group == 1) wait_for_other_group();
    Counts counts = {};
    count_steps(ring, group, 0, case_steps, lead, counts);
    DSCAN_UNROLL
    for (int i = 0; i < kPlanes * kCounts; ++i) {
      unsigned& count = counts[i / kCounts][i % kCounts];
      if (kWide) case_counts[i * kCounters] = count;
      count *= kWide ? 0 : 0x10001;
    }
    count_steps(ring, group, case_steps, steps, lead, counts);

    const Pairs pairs{counts,
                      case_counts,
                      totals_a,
                      totals_b + b * G * L,
                      {static_cast<unsigned>(cases), static_cast<unsigned>(controls)}};
    DSCAN_UNROLL
    for (int first = 0; first < kPairs; first += kAtOnce) {
      Tables tables[kAtOnce];
      bool may_hit[kAtOnce], any = false;
      DSCAN_UNROLL
      for (int i = 0; i < kAtOnce; ++i)
        any |= may_hit[i] = pairs.screen(first + i, screen, tables[i]);
      if (__builtin_expect(!any, 1)) continue;
      DSCAN_UNROLL
      for (int i = first; i < first + kAtOnce; ++i) {
        const int x = a + i / 2 % 2 * 8, y = b + i / 4 * 8 + i % 2;
        if (!may_hit[i - first] || !plan->wants(tile, x, y, y + 1)) continue;
        if (!kWide) split_halves(tables[i - first]);
        plan->add(candidates, capacity, x, y, tables[i - first]);
      }
    }
    __syncwarp();
  }
}
