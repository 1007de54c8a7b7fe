// Nothing but the 1-bit tensor instruction, on registers: what no kernel can outrun.
#include "dscan/kernels/cuda/ptx.cuh"

constexpr int kChains = 16;

extern "C" __global__ void __launch_bounds__(256) ceiling(int* out, int rounds) {
  const uint2 row{threadIdx.x * 2654435761u, blockIdx.x * 2246822519u}, column{row.y, ~row.x};
  int sums[kChains][4] = {};
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int chain = 0; chain < kChains; ++chain) {
      dscan::mma_and_popc(sums[chain], row, column, uint2{column.x + chain, column.y});
    }
  }
  int total = 0;
#pragma unroll
  for (int i = 0; i < 4 * kChains; ++i) total += sums[i / 4][i % 4];
  out[blockIdx.x * 256 + threadIdx.x] = total;
}
